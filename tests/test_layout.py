"""Which folder may import which."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PLUMBING = {f"worldmodel.{name}" for name in ("errors", "devices", "files", "ranks", "weights")}
ALLOWED = {
    "planners": set(),
    "envs": set(),
    "worldmodel/perception": PLUMBING,
    "worldmodel/dynamics": PLUMBING | {"worldmodel.perception"},
    "worldmodel/control": PLUMBING | {"worldmodel.perception", "worldmodel.dynamics", "planners"},
}


def imports(file):
    """Our own packages that a file imports, and of `worldmodel` the part."""
    for node in ast.walk(ast.parse(file.read_text())):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            path = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
            if path[0] in ("worldmodel", "envs", "planners"):
                yield ".".join(path[: 1 + (path[0] == "worldmodel")])


@pytest.mark.parametrize("folder", ALLOWED)
def test_model_code_imports_only_what_lies_below_it(folder):
    found = {name for file in (ROOT / folder).rglob("*.py") for name in imports(file)}
    assert found - ALLOWED[folder] == {folder.replace("/", ".")}


def test_only_the_commands_import_envs():
    users = {file.parent.name for file in (ROOT / "worldmodel").rglob("*.py") if "envs" in imports(file)}
    assert users == {"cli"}
