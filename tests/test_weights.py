"""Files of weights that are unreadable or partly zeroed."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from paths import ROOT
from safetensors.torch import load, save
from small_encoders import ENCODERS

from worldmodel import WorldModelError
from worldmodel.perception.encoders.builtin import build_encoder
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.settings import load_settings
from worldmodel.weights import check_not_zeroed, read_tensors

WHOLE = save({"weight": torch.ones(99)})
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 88\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [(WHOLE[:-1], "cut short"), (b"", "cut short"), (b"<html>", "not a safetensors"), (POINTER, "git lfs pull")],
)
def test_an_unreadable_file_is_named_with_its_cause(tmp_path, content, message):
    (tmp_path / "weights").write_bytes(content)
    with pytest.raises(WorldModelError, match=f"weights.*{message}"):
        read_tensors(tmp_path / "weights")


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(WorldModelError, match="cannot read"):
            read_tensors(path)


@pytest.fixture(scope="module")
def untrained():
    return build_encoder(PerceptionConfig())


@pytest.fixture(scope="module")
def trained_bytes():
    return (ROOT / "worldmodel/models/default/perception.safetensors").read_bytes()


@given(place=st.floats(0, 1), share=st.sampled_from([0.02, 0.1, 0.5]))
def test_a_zeroed_stretch_of_a_trained_encoder_is_found(untrained, trained_bytes, place, share):
    header = 8 + int.from_bytes(trained_bytes[:8], "little")
    length = int(share * len(trained_bytes))
    start = header + int(place * (len(trained_bytes) - header - length))
    damaged = trained_bytes[:start] + bytes(length) + trained_bytes[start + length :]
    with pytest.raises(WorldModelError, match="overwritten with zeros"):
        check_not_zeroed(untrained, load(damaged), "file")


def test_a_trained_encoder_passes(untrained, trained_bytes):
    check_not_zeroed(untrained, load(trained_bytes), "file")


@pytest.mark.parametrize("name", ENCODERS)
def test_the_zeros_that_an_encoder_starts_with_pass(name):
    config = load_settings([f"encoder={name}"]).perception
    check_not_zeroed(build_encoder(config), build_encoder(config).state_dict(), "file")
