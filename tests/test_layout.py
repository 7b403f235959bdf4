"""Which part of the package may import which."""

import ast

import pytest
from paths import ROOT

PLUMBING = {"devices", "errors", "files", "frames", "images", "ranks", "registry", "schema", "timing", "weights"}
TYPES = PLUMBING | {"slots"}
MODEL = TYPES | {"perception", "dynamics", "control", "planners"}
API = MODEL | {"folder", "model", "agent", "inputs", "modes", "results", "streaming", "environment"}
ALLOWED = {
    "planners": set(),
    "envs": set(),
    "perception": TYPES,
    "dynamics": TYPES | {"perception"},
    "control": MODEL,
    "folder": MODEL | {"data"},
    "model.py": API,
    "agent.py": API,
}


def imported_names(file):
    """Yield the full, dotted name of everything that a file imports."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imported_parts(file):
    return {name.split(".")[1] for name in imported_names(file) if name.startswith("worldmodel.")}


@pytest.mark.parametrize("part", ALLOWED)
def test_model_code_imports_only_what_lies_below_it(part):
    path = ROOT / "worldmodel" / part
    files = [path] if path.is_file() else list(path.rglob("*.py"))
    found = {name for file in files for name in imported_parts(file)}
    assert found
    assert found <= ALLOWED[part] | {part}
