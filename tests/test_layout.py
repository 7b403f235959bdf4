"""Which part of the package may import which."""

import ast

import pytest
from paths import ROOT

PLUMBING = {"devices", "errors", "files", "frames", "images", "ranks", "registry", "schema", "timing", "weights"}
TYPES = PLUMBING | {"slots"}
MODEL = TYPES | {"perception", "dynamics", "control", "planners"}
API = MODEL | {"folder", "model", "agent", "results", "streaming", "environment"}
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


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text())):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            package, *inside = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
            if package == "worldmodel" and inside:
                yield inside[0]


@pytest.mark.parametrize("part", ALLOWED)
def test_model_code_imports_only_what_lies_below_it(part):
    path = ROOT / "worldmodel" / part
    files = [path] if path.is_file() else list(path.rglob("*.py"))
    found = {name for file in files for name in imported_parts(file)}
    assert found
    assert found <= ALLOWED[part] | {part}
