"""The package takes no top-level name but its own. .ci/install checks the same of the wheel and of a git URL."""

import os
import shutil
import subprocess
import sys

from paths import ROOT


def test_a_project_keeps_its_own_envs_and_planners(tmp_path):
    project = shutil.copytree(ROOT / "tests" / "helpers" / "project", tmp_path / "project")
    # As once it is installed, the package can be imported and the rest of the repository cannot.
    (tmp_path / "installed").mkdir()
    (tmp_path / "installed" / "worldmodel").symlink_to(ROOT / "worldmodel")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}

    subprocess.run([sys.executable, "-P", "check.py"], cwd=project, env=environment, check=True)
