from dataclasses import dataclass

import pytest

from worldmodel import WorldModelError
from worldmodel.control.costs import COSTS
from worldmodel.registry import Part, Registry


@dataclass
class Size:
    width: int = 2


@pytest.fixture
def registry():
    return Registry("widget")


def test_a_part_is_built_by_its_name_and_known_by_its_class(registry):
    @registry.register("mine", Size)
    class Mine(Part):
        pass

    part = registry.build("mine", registry.config_type("mine")(width=5))
    assert (type(part), part.config) == (Mine, Size(5))
    assert registry.name_of(part) == "mine"


def test_a_subclass_is_not_saved_under_its_parents_name(registry):
    class Child(registry.register("parent")(Part)):
        pass

    with pytest.raises(WorldModelError, match="widget Child must be registered"):
        registry.name_of(Child())


def test_a_name_is_not_taken_from_another_class(registry):
    def define():
        class Mine(Part):
            pass

        return Mine

    registry.register("mine")(define())
    again = registry.register("mine")(define())  # As when a notebook's cell is run twice.
    assert type(registry.build("mine", None)) is again
    with pytest.raises(WorldModelError, match="already"):
        registry.register("mine")(Part)


def test_an_unknown_name_lists_the_known_ones(registry):
    registry.register("known")(Part)
    with pytest.raises(WorldModelError, match="no widget named other; use known"):
        registry.build("other", None)


def test_an_installed_package_offers_a_part_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "lab_costs.py").write_text(
        "from worldmodel.control.costs import COSTS, Cost\n@COSTS.register('lab-cost')\nclass LabCost(Cost): ..."
    )
    metadata = tmp_path / "lab-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[worldmodel.parts]\nlab-cost = lab_costs\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert type(COSTS.build("lab-cost", None)).__name__ == "LabCost"
