import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from worldmodel import WorldModelError
from worldmodel.perception.encoders.isee.decoder import ISEEDecoder
from worldmodel.perception.encoders.isee.grid import make_grid
from worldmodel.perception.encoders.isee.lifecycle import LifecycleConfig
from worldmodel.perception.encoders.isee.regions import connected_regions
from worldmodel.perception.encoders.isee.slot_module import SlotModule
from worldmodel.perception.encoders.transition import TransitionConfig
from worldmodel.training.config import EncoderLoss, Schedule
from worldmodel.training.loop import Objective, fit
from worldmodel.training.objectives.isee import ISEEObjective
from worldmodel.training.objectives.slot_losses import contrast_loss

CPU = torch.device("cpu")


class Line(Objective):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.line = nn.Linear(1, 1)

    def forward(self, x):
        return {"error": (self.line(x) - (2 * x + 1 + 0.01 * torch.randn_like(x))).square().mean()}


def points(rng, size):
    return [torch.tensor(rng.normal(size=(size, 1)), dtype=torch.float32)]


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    schedule, whole, resumed, drawn = Schedule(steps=300, learning_rate=0.1, weight_decay=0), Line(), Line(), []

    def interrupted(rng, size):
        drawn.append(size)
        if len(drawn) == 250:
            raise KeyboardInterrupt
        return points(rng, size)

    fit(whole, points, schedule, tmp_path / "whole", 0, CPU)
    with pytest.raises(KeyboardInterrupt):
        fit(Line(), interrupted, schedule, tmp_path / "cut", 0, CPU)
    fit(resumed, interrupted, schedule, tmp_path / "cut", 0, CPU)
    assert len(drawn) == 250 + 100
    assert [p.item() for p in whole.parameters()] == pytest.approx([2, 1], abs=0.01)
    torch.testing.assert_close(whole.state_dict(), resumed.state_dict(), atol=0, rtol=0)


def test_divergence_is_reported(tmp_path):
    with pytest.raises(WorldModelError, match="diverged at step 0"):
        fit(Line(), lambda rng, size: [torch.full((1, 1), 1e30)], Schedule(), tmp_path, 0, CPU)


def test_a_run_that_diverges_late_keeps_its_last_good_weights(tmp_path):
    drawn, line = [], Line()

    def spoilt(rng, size):
        drawn.append(size)
        return [points(rng, size)[0] * (1e6 if len(drawn) > 230 else 1)]

    with pytest.raises(WorldModelError, match=r"diverged at step 230.*weights of step 200 are kept"):
        fit(line, spoilt, Schedule(steps=300, learning_rate=0.1, weight_decay=0), tmp_path, 0, CPU)
    assert load_file(tmp_path / "checkpoint.safetensors")["model/line.weight"].item() == pytest.approx(2, abs=0.05)


def test_the_published_schedule_warms_up_and_halves():
    schedule = Schedule(100_000, learning_rate=4e-4, warm_up=0.025, decay="halving")
    for step in (100, 2500, 50_000, 99_999):
        assert schedule.rate(step) == pytest.approx(4e-4 * min(step / 2500, 0.5 ** ((step - 2500) / 97500)), rel=0.01)


def test_the_contrastive_loss_of_orthogonal_slots():
    assert contrast_loss(
        torch.eye(4)[None], 5 * torch.eye(4)[None], torch.tensor([[True, True, False, True]]), 0.5
    ).item() == pytest.approx(np.log(1 + 2 * np.exp(-2)))


def moving_squares(frames=4):
    torch.manual_seed(0)
    figure = torch.zeros(frames, 32, 32, dtype=torch.bool)
    for t in range(frames):
        figure[t, 2:10, 2 + t : 10 + t] = figure[t, 20:28, 20 - t : 28 - t] = True
    features = torch.randn(64, 6).expand(frames, -1, -1) * 0.1 + torch.randn(2, 6).repeat_interleave(32, 0)
    return [
        part[None]
        for part in make_grid(
            features,
            torch.zeros(frames, 32, 32, 3),
            connected_regions(20 * figure - 10),
            torch.zeros(frames, 32, 32, 9),
        )
    ]


def test_the_backward_stream_starts_detached_and_has_its_own_direction_embedding():
    batch, encoder = moving_squares(), SlotModule(6, 8, 5, LifecycleConfig(), TransitionConfig())
    streams = encoder.predictor.appearance, encoder.predictor.position
    for stream in streams:
        nn.init.normal_(stream.head.weight, std=0.1)
    terms = ISEEObjective(encoder, ISEEDecoder(8, 8, 6), EncoderLoss(), 64)(*batch)
    for prefix, used in (("", 0), ("backward_", 1)):
        loss = terms[f"{prefix}reconstruction"] + terms[f"{prefix}prediction"]
        for gradient in torch.autograd.grad(loss, [stream.direction for stream in streams], retain_graph=True):
            assert gradient[used].any()
            assert not gradient[1 - used].any()


def test_clips_without_objects_give_a_finite_loss():
    features, cells, regions = moving_squares()
    objective = ISEEObjective(
        SlotModule(6, 8, 5, LifecycleConfig(), TransitionConfig()), ISEEDecoder(8, 8, 6), EncoderLoss(), 64
    )
    sum(objective(features, 0 * cells, 0 * regions).values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in objective.parameters())
