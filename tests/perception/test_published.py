"""The published encoders' parts, and the presets that put them together."""

import numpy as np
import pytest
import torch
from small_encoders import ENCODERS, small
from torch import nn

from worldmodel import WorldModelError
from worldmodel.data.truth import start_boxes
from worldmodel.perception.backbones import build_backbone
from worldmodel.perception.encoders.builtin import build_encoder
from worldmodel.perception.encoders.layers import Layer, Style
from worldmodel.perception.encoders.published.queries import Start
from worldmodel.perception.encoders.transition import FORWARD, TransitionConfig, aged, draw_ages
from worldmodel.perception.maps import coordinates
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.tracker import Tracker
from worldmodel.schema import as_record
from worldmodel.settings import CONFIGS, load_settings
from worldmodel.training.config import Schedule
from worldmodel.training.loop import fit
from worldmodel.training.objectives.published import PublishedObjective

CPU = torch.device("cpu")
# Slots, slot width, image size, batch, frames, steps and learning rate, from the papers and their released configs.
PUBLISHED = {
    "isee-movi-c": (11, 64, 336, 64, 4, 100_000, 4e-4),
    "isee-lacater": (11, 64, 518, 32, 8, 100_000, 4e-4),
    "isee-kitti": (15, 64, 378, 32, 8, 100_000, 4e-4),
    "slotcontrast-movi-c": (11, 64, 336, 64, 4, 100_000, 4e-4),
    "slotcontrast-movi-e": (15, 128, 336, 64, 4, 300_000, 4e-4),
    "slotcontrast-ytvis": (7, 64, 518, 64, 4, 100_000, 8e-4),
} | {
    f"{method}-{data}": (slots, 256, 224, 8, frames, 50_000, 5e-5)
    for method in ("randsfq", "smoothsa")
    for data, slots, frames in (("movi-c", 11, 6), ("movi-e", 24, 6), ("ytvis", 7, 5))
}


@pytest.mark.parametrize("name", [file.stem.removeprefix("paper-") for file in sorted(CONFIGS.glob("preset/paper-*"))])
def test_each_paper_preset_has_the_published_sizes_and_takes_a_training_step(name, tmp_path):
    settings = load_settings([f"preset=paper-{name}"])
    config, schedule, loss = settings.perception, settings.training.encoder, settings.training.encoder_loss
    width = config.appearance_width + 4 * config.has_positions
    sizes = config.slots - 1, width, config.backbone.size, schedule.batch, loss.frames, schedule.steps
    assert (*sizes, schedule.learning_rate) == PUBLISHED[name]
    assert config.needs_boxes == (name.startswith(("randsfq", "smoothsa")) and "movi" in name)

    torch.manual_seed(0)
    perception, loss.patches = build_encoder(config), 8
    batch = [torch.randn(1, 2, (config.backbone.size // 14) ** 2, config.backbone_width)]
    batch += [torch.rand(1, 2, 5, 4)] * config.needs_boxes
    before = [part.clone() for part in (perception.grid_mlp[1].weight, *perception.decoder.parameters())]
    schedule.steps = 1
    terms = fit(PublishedObjective(perception, loss), lambda *_: batch, schedule, tmp_path, 0, CPU, "auto")
    assert np.isfinite(list(terms.values())).all()
    assert not torch.equal(before[0], perception.grid_mlp[1].weight)
    assert not torch.equal(before[-1], list(perception.decoder.parameters())[-1])


def follow(tracker, features):
    """What a tracker reports on one clip's features (T, N, F)."""
    return tracker.follow(tracker.encoder.embed_features(features[None], None))[0]


@pytest.mark.parametrize("name", [name for name in ENCODERS if "compact" not in name])
def test_tracking_frame_by_frame_gives_the_slots_of_training(name):
    perception, objective, (features,) = small(f"encoder={name}")
    trail = objective.eval().trajectory(features)
    seen = follow(Tracker(perception, None, PermanenceConfig(ten=False)), features[1])
    torch.testing.assert_close(seen.slots.vectors, trail.slots[1], atol=1e-4, rtol=1e-4)


def test_ten_holds_a_whole_slot_where_a_slot_is_one_vector():
    for name, holds in {"slotcontrast": False, "slotcontrast-ten": True}.items():
        perception, _, (features,) = small(f"encoder={name}")
        nn.init.normal_(perception.corrector.appearance.key.weight, std=2)
        tracker, kept = Tracker(perception.eval()), []
        for frame in (features[0, 0], features[0, 0], features[0, 1, :1].expand(64, -1)):
            follow(tracker, frame[None])
            kept.append(tracker.state.slots[0])
        held = tracker.occlusions.evidence.held[0, 1:]
        assert held.any() == holds
        assert torch.equal((kept[-1] == kept[-2]).all(-1), held)


def torchs_layer(ours, norm_first):
    """PyTorch's decoder layer of width 8, with the weights of our attentions and MLP."""
    theirs = nn.TransformerDecoderLayer(8, 4, 32, 0, "gelu", batch_first=True, norm_first=norm_first, bias=False)
    for own, other in zip(ours.attentions.values(), (theirs.self_attn, theirs.multihead_attn), strict=True):
        other.in_proj_weight.data, other.out_proj = torch.cat([own.query.weight, own.key_value.weight]), own.out
    theirs.linear1, theirs.linear2 = ours.widen, ours.narrow
    return theirs


@pytest.mark.parametrize("norm_first", [True, False])
def test_a_layer_equals_torchs_decoder_layer(norm_first):
    ours = Layer(8, Style(("own", "cross"), norm_first))
    theirs = torchs_layer(ours, norm_first)
    tokens, memory = torch.randn(2, 3, 8), torch.randn(2, 5, 8)
    torch.testing.assert_close(ours(tokens, memory)[0], theirs(tokens, memory))


@pytest.mark.parametrize("part", ["predictor", "preheater"])
def test_the_transitioner_and_the_preheater_keep_two_streams_apart(part):
    layer = getattr(small("encoder=isee-smoothsa")[0].eval(), part)
    slots, grid, code = (torch.randn(1, *shape, requires_grad=True) for shape in ((4, 64), (9, 64), (9, 4)))
    result = layer(slots, grid, code)
    looks, places = (
        torch.autograd.grad(stream.square().sum(), (slots, grid, code), retain_graph=True, materialize_grads=True)
        for stream in result.split([60, 4], -1)
    )
    assert [bool(g.any()) for g in (looks[0][..., :60], looks[1], looks[0][..., 60:], looks[2])] == [1, 1, 0, 0]
    assert [bool(g.any()) for g in (places[0][..., :60], places[1], places[0][..., 60:], places[2])] == [0, 0, 1, 1]


def test_randsfq_draws_independent_ages_in_training_only():
    torch.manual_seed(0)
    config = TransitionConfig("pairs", ages=4)
    for known, reach in ((1, 1), (2, 2), (9, 3)):
        pairs, counts = draw_ages(3000, known, config, True, CPU).T.unique(dim=0, return_counts=True)
        assert pairs.tolist() == [[slots, features] for slots in range(1, reach + 1) for features in range(reach)]
        assert counts.numpy() == pytest.approx(3000 / reach**2, rel=0.2)
    assert draw_ages(2, 9, config, False, CPU).tolist() == [[1, 1], [0, 0]]
    assert aged([torch.tensor([1, 2]), torch.tensor([3, 4])], torch.tensor([0, 1])).tolist() == [3, 2]


def test_no_gradient_passes_through_randsfqs_transitioner_into_the_past():
    for name, passes in {"slotcontrast": True, "randsfq": False}.items():
        perception, _, (features,) = small(f"encoder={name}")
        earlier = torch.randn(2, 4, 64, requires_grad=True)
        perception.advance(
            [earlier], perception.frames(perception.targets(features))[:2], FORWARD
        ).slots.sum().backward()
        assert (earlier.grad is not None) == passes


def test_the_preheater_learns_from_its_own_loss_alone_and_reaches_the_features_later():
    perception, objective, batch = small("encoder=smoothsa")
    weights = perception.preheater.memory.weight, perception.grid_mlp[1].weight
    for objective.progress, term, reached in (
        (0, "preheat", [1, 0]),
        (0.2, "preheat", [1, 1]),
        (0.2, "contrast", [0, 1]),
    ):
        gradients = torch.autograd.grad(objective(*batch)[term], weights, materialize_grads=True)
        assert [bool(gradient.any()) for gradient in gradients] == reached


def test_an_encoder_that_starts_from_boxes_does_not_run_without_them():
    perception, _, (features, boxes) = small("encoder=randsfq perception.parts.start=boxes")
    with pytest.raises(WorldModelError, match="true boxes"):
        follow(Tracker(perception.eval()), features[0])
    first, second = (follow(Tracker(perception, boxes=given[:1]), features[0]).slots.vectors for given in boxes)
    assert not torch.allclose(first, second)


def test_randsfqs_decoder_normalises_its_input_in_the_place_of_its_first_norm():
    decoder = small("encoder=randsfq perception.parts.decoder=transformer")[0].decoder.eval()
    slots, features = torch.randn(1, 5, 68), torch.randn(1, 64, 8)
    layers = [torchs_layer(layer, True) for layer in decoder.layers]
    expected = layers[0].norm1(decoder.from_features(features) + decoder.places)
    layers[0].norm1 = nn.Identity()
    for layer in layers:
        expected = layer(expected, decoder.from_slots(slots[:, 1:, :64]))
    decoded = decoder(slots, torch.ones(1, 5, dtype=torch.bool), coordinates(8)[None], features)
    torch.testing.assert_close(decoded.features, expected)


@pytest.mark.parametrize(
    ("method", "padding", "last_layer"), [("randsfq", 0, nn.Linear), ("smoothsa", -1, nn.LayerNorm)]
)
def test_the_start_from_boxes_is_the_published_one(method, padding, last_layer):
    config = load_settings([f"preset=paper-{method}-movi-c"]).perception
    masks = np.zeros((2, 10, 20), np.int16)
    masks[:, 2:4, 5:10] = 40
    masks[1, 5:, :2] = 3  # It comes into view on the second frame.
    boxes = start_boxes(masks, config)
    np.testing.assert_allclose(boxes[0], [[0, 0, 0, 0], [0.25, 0.2, 0.5, 0.4], *[[padding] * 4] * 9])
    np.testing.assert_allclose(boxes[1, 0], [0, 0.5, 0.1, 1])
    assert (start_boxes(0 * masks, config) == padding).all()

    start = Start(11, 256, config.parts).eval()
    assert [tuple(layer.weight.shape) for layer in start.from_boxes[:3:2]] == [(256, 4), (256, 256)]
    assert isinstance(start.from_boxes[-1], last_layer)
    given = torch.from_numpy(boxes[:1])
    assert torch.equal(start(1, given[:, :2]), start(1, given))


def test_smoothsas_preheater_learns_from_the_objects_and_one_slot_for_the_background():
    perception, objective, (features, boxes) = small("encoder=smoothsa perception.parts.start=boxes")
    boxes[0, :, 1:] = -1
    preheated = []
    perception.preheater.register_forward_hook(lambda _, __, output: preheated.append(output))
    (gradient,) = torch.autograd.grad(objective(features, boxes)["preheat"], preheated[0])
    assert gradient.any(-1).tolist() == [[True, True, False, False], [True] * 4]


def test_the_preheaters_noise_starts_with_a_standard_deviation_of_one():
    torch.manual_seed(0)
    preheater = build_encoder(load_settings(["encoder=smoothsa"]).perception).preheater
    assert preheater.handed_on(torch.zeros(20, 11, 64)).std().item() == pytest.approx(1, abs=0.03)


def test_the_settings_of_parts_that_are_not_built_stay_out_of_the_record():
    assert not {"box_style", "decoder_input_norm"} & {*as_record(load_settings(["encoder=smoothsa"]).perception.parts)}


def test_collapsed_slots_stop_a_run(tmp_path):
    perception, objective, batch = small("encoder=slotcontrast cycle=none")
    assert objective.collapse(*batch) is None
    perception.start.mean.data[:] = perception.start.mean.data[:, :1]
    with pytest.raises(WorldModelError, match=r"collapsed \(all slots look alike\)"):
        fit(objective, lambda *_: batch, Schedule(1, learning_rate=1e-9), tmp_path, 0, CPU)
    assert not (tmp_path / "checkpoint.safetensors").exists()


def test_slotcontrasts_backbone_has_no_registers_and_stops_before_the_final_norm(tabletop):
    config = load_settings(["preset=paper-slotcontrast-movi-c", "perception.backbone.size=56"]).perception.backbone
    raw, config.final_norm = build_backbone(config)(tabletop.frames[:1]), True
    whole = build_backbone(config)
    assert raw.shape == (1, 16, 384)
    torch.testing.assert_close(whole.vit.layernorm(raw), whole(tabletop.frames[:1]), atol=0.1, rtol=0.02)
