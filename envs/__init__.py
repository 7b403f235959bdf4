"""MuJoCo scenes and Gymnasium environments. Importing this package registers the environments' ids."""

import gymnasium

gymnasium.register("worldmodel/Arrange-v0", "worldmodel.envs.table:ArrangeEnv")
gymnasium.register("worldmodel/Push-v0", "worldmodel.envs.table:PushEnv")
gymnasium.register("worldmodel/ShellGame-v0", "worldmodel.envs.shell_game:ShellGameEnv")
gymnasium.register("worldmodel/Tabletop-v0", "worldmodel.envs.tabletop:TabletopEnv")
