import json
from dataclasses import asdict, dataclass, field

from worldmodel.schema import added, as_record, as_text, from_record


@dataclass
class Inner:
    width: int = 1
    newer: bool = added(False)


@dataclass
class Outer:
    inner: Inner = field(default_factory=Inner)
    optional: Inner | None = None
    sizes: tuple[int, ...] = (1, 2)


def test_settings_come_back_from_json_as_they_were():
    for config in (Outer(), Outer(Inner(2, True), Inner(3), (4,))):
        assert from_record(Outer, json.loads(json.dumps(asdict(config)))) == config


def test_an_added_setting_is_recorded_only_once_it_is_changed():
    assert as_record(Outer())["inner"] == {"width": 1}
    assert as_text(Inner()) == "Inner(width=1)"
    assert as_text(Inner(newer=True)) == "Inner(width=1, newer=True)"
