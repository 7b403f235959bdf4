"""MuJoCo scenes and Gymnasium environments. Importing this package registers the environments' ids."""

import gymnasium

for _name in ("Arrange", "Push"):
    gymnasium.register(f"worldmodel/{_name}-v0", f"worldmodel.envs.table:{_name}Env")
gymnasium.register("worldmodel/ShellGame-v0", "worldmodel.envs.shell_game:ShellGameEnv")
