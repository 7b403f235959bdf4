"""The docs' examples run, and what they point at exists."""

import pkgutil
import re

import numpy as np
import pytest
from paths import ROOT

PACKAGE = ROOT / "worldmodel"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(example, names)
    return names


def test_the_readmes_example_runs():
    names = examples(ROOT / "README.md")
    assert np.array_equal(names["future"].masks, names["plan"].masks)
    assert names["info"]["is_success"]


def test_the_api_pages_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(examples(ROOT / "docs/python.md")["hidden"]) == 8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_table_of_equations_names_code_that_exists():
    found = re.findall(r"`(\w+/[\w/]+\.py)`((?:[:,] `\w+`)*)", (ROOT / "docs/methods.md").read_text())
    assert len(found) > 20
    for path, names in found:
        defined = re.findall(r"(?:def|class) (\w+)", (PACKAGE / path).read_text())
        assert set(re.findall(r"\w+", names)) <= set(defined), path


def test_the_table_of_interfaces_has_every_implementation_under_its_registered_name():
    section = (ROOT / "docs/architecture.md").read_text().split("## Interfaces")[1].split("###")[0]
    for interface, path in re.findall(r"^\| `(\w+)` \| `(\S+)`", section, re.MULTILINE):
        assert re.search(rf"^class {interface}\b", (PACKAGE / path).read_text(), re.MULTILINE), path

    source = "".join(file.read_text() for file in PACKAGE.rglob("*.py"))
    registered = re.findall(r'^@\w+\.register\("([\w-]+)".*\nclass (\w+)', source, re.MULTILINE)
    assert registered
    assert set(re.findall(r"`(\w+)` \(`([\w-]+)`\)", section)) == {(kind, name) for name, kind in registered}


@pytest.mark.parametrize("page", ["architecture.md", "methods.md"])
def test_the_files_and_folders_that_a_page_names_exist(page):
    paths = re.findall(r"`(\w[\w/]*/(?:\w+\.py)?)`", (ROOT / "docs" / page).read_text())
    assert paths
    for path in paths:
        assert (PACKAGE / path).exists() or (ROOT / path).exists(), path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_dotted_names_can_be_imported(page):
    for name in set(re.findall(r"`(worldmodel(?:\.\w+)+)", page.read_text())):
        pkgutil.resolve_name(name)
