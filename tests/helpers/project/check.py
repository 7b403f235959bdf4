"""Uses worldmodel from a project that has its own `envs` and `planners`. Run it from here, with `python -P`."""

import io
import sys
from contextlib import redirect_stderr
from importlib import import_module
from importlib.util import find_spec

assert find_spec("envs") is None, find_spec("envs")
assert find_spec("planners") is None, find_spec("planners")

# As in a script, whose own folder comes first.
sys.path.insert(0, "")
import_module("worldmodel").Agent.load("push")
import_module("worldmodel.envs")
import_module("gymnasium").spec("worldmodel/Push-v0")
assert import_module("planners").OWNER == "the project"

# As for the `worldmodel` program, which must add the folder itself. Only an environment that was found can be refused
# for the length of its actions.
sys.path.remove("")
with redirect_stderr(io.StringIO()) as errors:
    import_module("worldmodel.cli").main(["control", "--env", "envs.mine:Task-v0", "--model", "push", "--goal", "star"])
assert "actions of length 2, not 1" in errors.getvalue(), errors.getvalue()
