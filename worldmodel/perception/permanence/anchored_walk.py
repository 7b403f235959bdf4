"""The walker as iSEE's authors run it (Sec. 3.3 and Algorithm 1): in the coordinates of the position stream p.

    n_a = the patch whose P* is nearest to p_a          p_a, the anchor, is p when the walk last restarted
    p^  = p_a + P*(x) - P*(n_a)                         x is the walk's mean near its mode

The walk covers all patches, has no motion hypotheses, and steps on every second frame. Before a frame is predicted, p^
replaces the position of every held slot whose anchor is near enough to P* to have been on an object.

On a frame that the walk steps on, p^ comes from a trial step onto that frame's patches. The authors take it at the end
of the frame before, and so look ahead. Taken when the frame arrives, it gives the same result online.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.maps import as_image, coordinates, interpolate, pooled
from worldmodel.perception.permanence.patch_walk import READOUT_BLOCK, mean_near, walk_all_patches
from worldmodel.perception.permanence.walker import RESTART, Walker

STRIDE = 2  # Frames per step of the walk.


class _State(NamedTuple):
    """One walk for each slot, after a step."""

    distribution: Tensor  # (members, B, K, N), pi
    anchors: Tensor  # (B, K, 4), p_a
    positions: Tensor  # (B, K, 4), p on this step
    streak: Tensor  # (B, K), the steps in a row on which the slot has not been held


class AnchoredWalk:
    """Follows one batch of clips. On each frame, call `read`, `steer` before the predictor, and `update` after TEN.

    Args:
        walker: Its config's `anchor_distance` must be set.
        fixed_points: (N, 4), the encoder's P*.
    """

    def __init__(self, walker: Walker, fixed_points: Tensor) -> None:
        assert walker.config.anchor_distance is not None
        self.walker = walker
        self.anchor_distance = walker.config.anchor_distance
        self.fixed_points = fixed_points
        self._frame = 0
        self._state: _State | None = None
        self._held = torch.tensor(False)  # On the previous frame.
        self._memory: Tensor | None = None
        self._embeddings: Tensor | None = None
        self._transitions: list[Tensor] = []  # Each member's, onto the latest frame that the walk steps on.

    @torch.no_grad()
    def read(self, features: Tensor) -> None:
        """Take in a frame's appearance grid (B, N, C)."""
        if self._frame % STRIDE:
            return
        earlier = self._embeddings
        rounded = features.half().float()  # As the released walkers were trained.
        self._embeddings, self._memory = self.walker.encode(rounded, self._memory)
        if earlier is not None:
            per_member = zip(self.walker.ensemble, earlier, self._embeddings, strict=True)
            self._transitions = [member.all_transitions(before, now) for member, before, now in per_member]

    def steer(self, positions: Tensor) -> Tensor:
        """Return the previous frame's positions (B, K, 4) as the predictor is to get them, with p^ written in."""
        state = self._state
        if state is None:
            return positions
        if self._frame % STRIDE == 0:
            state = state._replace(distribution=self._step(state.distribution))
        on_object = self._distances(state.anchors).amin(-1) <= self.anchor_distance
        return self._readout(state).where((self._held & on_object)[..., None], positions)

    @torch.no_grad()
    def update(self, positions: Tensor, held: Tensor) -> Tensor:
        """Take in a frame's corrected positions (B, K, 4) and who is held (B, K). Return p^ of the latest step."""
        positions = positions.detach()
        if self._state is None:
            # The step before the first counts as updated, so that a walk can restart on the second.
            streak = torch.full_like(held, RESTART - 1, dtype=torch.long)
            distribution = self._point_mass(positions).expand(len(self.walker.members), -1, -1, -1)
            self._state = _State(distribution, positions, positions, streak)
        elif self._frame % STRIDE == 0:
            self._state = self._advance(self._state, positions, held)
        self._held = held
        self._frame += 1
        return self._readout(self._state)

    def _advance(self, state: _State, positions: Tensor, held: Tensor) -> _State:
        """Restart the walks of the slots that can be trusted, from the previous step, and take a step."""
        streak = (state.streak + 1) * ~held
        restart = (streak >= RESTART)[..., None]
        distribution = self._point_mass(state.positions).where(restart, state.distribution)
        anchors = state.positions.where(restart, state.anchors)
        return _State(self._step(distribution), anchors, positions, streak)

    def _step(self, distribution: Tensor) -> Tensor:
        per_member = zip(distribution, self._transitions, strict=True)
        return torch.stack([walk_all_patches(own, transitions) for own, transitions in per_member])

    def _distances(self, positions: Tensor) -> Tensor:
        """Return the distance (B, K, N) from each position (B, K, 4) to each patch's P*."""
        return (positions[:, :, None] - self.fixed_points).norm(dim=-1)

    def _point_mass(self, positions: Tensor) -> Tensor:
        """Return walks (B, K, N) that are wholly on the patch whose P* is nearest to each position."""
        return F.one_hot(self._distances(positions).argmin(-1), len(self.fixed_points)).to(positions)

    def _readout(self, state: _State) -> Tensor:
        """Return p^ (B, K, 4), from the mean of the members' distributions."""
        distribution = state.distribution.mean(0)
        smoothed = pooled(F.avg_pool2d, distribution, READOUT_BLOCK, count_include_pad=False)
        patches = coordinates(as_image(distribution).shape[-1], distribution.device)
        walked = mean_near(smoothed.argmax(-1), distribution, patches)
        anchor_patches = self._distances(state.anchors).argmin(-1)
        return state.anchors + interpolate(self.fixed_points, walked) - self.fixed_points[anchor_patches]
