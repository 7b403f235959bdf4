import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

from worldmodel.evaluation.analysis import stream_scores
from worldmodel.perception.decoder import Decoded
from worldmodel.perception.encoders.base import Trajectory


def test_stream_scores_against_numpy():
    def decoder(slots, active, points, shown):
        return Decoded(slots[:, 1:, :2].mean(1, keepdim=True).expand(-1, 4, -1), slots, slots)

    slots, active = torch.randn(1, 3, 4, 9), torch.ones(1, 3, 4, dtype=torch.bool)
    backward = Trajectory(2 * slots[:, :2, [0, 3, 1, 2]], active[:, :2], slots)
    scores, looks = (
        stream_scores(decoder, Trajectory(slots, active, slots), backward, torch.zeros(3, 4, 2)),
        slots[0, :, 1:, :5].numpy(),
    )
    error = 100 * (looks[0, :, :2].mean(0) ** 2).mean()
    assert scores == pytest.approx(
        {
            "variance": 100 * looks.var(0, ddof=1).mean(),
            "diversity": 100 * np.mean([pdist(frame, "cosine") for frame in looks]),
            "reconstruction_error": error,
            "latent_disagreement": 0,
            "reconstruction_disagreement": error,
        },
        abs=1e-3,
    )
