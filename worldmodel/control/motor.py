"""The body in one episode: which slots it is, and the inverse model from wanted steps to commands."""

import numpy as np
import torch
from torch import Tensor

from worldmodel.control.body import FIXED, NOISE, PROBED, Body
from worldmodel.perception.shape import PLACE, Sight

PROBE, CROSSTALK = 0.5, 0.4  # A probe's strength; the share of its largest answer below which a slot did not answer.


class Motor:
    """Call `observe` with each frame's slots, then `sent` with the command that follows."""

    def __init__(self, body: Body, commands: int) -> None:
        self.body, self.commands = body, commands
        self.driven = np.empty(0, int)
        self.last_command = torch.zeros(commands)
        self._places = self._steps = np.empty((0, 2), np.float32)
        self._active = np.empty(0, bool)
        self._probes = [(channel, PROBE) for channel in range(commands)] if body.config.kind == PROBED else []
        self._answers: dict[int, np.ndarray] = {}
        if body.config.kind == FIXED:
            self._use(body.law)

    def _use(self, law: Tensor) -> None:
        self._gain, self._drift = law[: self.commands], law[self.commands :]
        self._inverse = torch.linalg.pinv(self._gain, rtol=0.05)

    def observe(self, sight: Sight) -> None:
        places, later = sight.slots[:, PLACE], len(self._places) > 0
        self._steps = (places - self._places) * (sight.active & self._active)[:, None] if later else 0 * places
        self._places, self._active = places, sight.active
        if self.body.config.kind == FIXED:
            self.driven = np.flatnonzero(self.body.find(sight.slots, sight.active))
        elif self._probes and later:
            self._learn(*self._probes.pop(0))

    def _learn(self, channel: int, strength: float) -> None:
        sizes = np.linalg.norm(self._steps, axis=1, keepdims=True)
        self._answers[channel] = self._steps * (sizes > max(CROSSTALK * sizes.max(), 2 * NOISE)) / strength
        if not self._probes:
            answers = np.stack([self._answers[channel] for channel in range(self.commands)])
            largest = np.linalg.norm(answers, axis=-1).max(1)
            if strength > 0:  # A wall or a neighbour may have been in the way, so weak channels try the other way.
                self._probes = [(int(weak), -PROBE) for weak in np.flatnonzero(largest <= 0.6 * np.median(largest))]
            if not self._probes:
                self.driven = np.flatnonzero(answers.any((0, 2)))
                gain = torch.from_numpy(answers[:, self.driven]).flatten(1)
                self._use(torch.cat([gain, gain.new_zeros(self.commands + 2 * gain.shape[1] + 1, gain.shape[1])]))

    def probe(self) -> Tensor | None:
        """The command to send if the wiring is still being found."""
        if not self._probes:
            return None
        channel, strength = self._probes[0]
        return strength * torch.eye(self.commands)[channel]

    def sent(self, command: Tensor) -> None:
        self.last_command = command

    def realise(self, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Wanted steps (N, H, M, 2) -> the nearest commands (N, H, A) within bounds, and the steps that they give."""
        count, (low, high) = len(wanted), self.body.reach.repeat(1, len(self.driven))
        place, step = (
            torch.from_numpy(part[self.driven]).view(1, -1).expand(count, -1) for part in (self._places, self._steps)
        )
        command, commands, steps = self.last_command.expand(count, -1), [], []
        for aim in wanted.flatten(2).unbind(1):
            drift = torch.cat([command, place, step], -1) @ self._drift[:-1] + self._drift[-1]
            command = (((place + aim).clamp(low, high) - place - drift) @ self._inverse).clamp(-1, 1)
            step = drift + command @ self._gain
            place = place + step
            commands.append(command)
            steps.append(step)
        return torch.stack(commands, 1), torch.stack(steps, 1).view_as(wanted)
