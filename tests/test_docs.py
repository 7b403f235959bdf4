"""The docs' examples run, and what they point at exists."""

import re

import numpy as np
import pytest
from paths import ROOT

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
        defined = re.findall(r"(?:def|class) (\w+)", (ROOT / "worldmodel" / path).read_text())
        assert set(re.findall(r"\w+", names)) <= set(defined), path
