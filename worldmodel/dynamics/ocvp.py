"""Object-centric video prediction (OCVP-Par) with actions, as in iSEE's Appendix D.

    slots at t + 1 = slots at t + contact + head(transformer(slots up to t, actions up to t))

The contact head is optional. Time attention is causal over a band of frames, so a rollout with a key-value cache
equals one pass over the whole sequence.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from worldmodel.dynamics.actions import ACTIONS
from worldmodel.dynamics.base import DYNAMICS, Dynamics
from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.contact import Contact
from worldmodel.dynamics.tokenizers import build_tokenizer
from worldmodel.dynamics.transformer import Cache, Transformer
from worldmodel.slots import Slots


class CachedState(NamedTuple):
    """The last slots (B, 1, K), and the cache of the frames before them."""

    slots: Slots
    cache: Cache | None


@DYNAMICS.register("ocvp", DynamicsConfig)
class OCVP(Dynamics):
    """The dynamics of video models and of agents, which differ only in their settings."""

    config: DynamicsConfig

    def __init__(self, config: DynamicsConfig) -> None:
        super().__init__(config)
        action_encoder = ACTIONS[config.action]
        self.action = config.action
        self.action_width, code_width = action_encoder.widths(config)
        self.slot_width = config.slot_width
        self.reads_background = not config.rigid
        self.width = config.width

        self.transformer = Transformer(config, code_width, config.causal)
        self.contact = Contact(config.contact_width, config.oblique) if config.contact_width else None
        self.tokenizer = build_tokenizer(config, code_width)
        self.action_encoder = action_encoder(config)
        self.head = nn.Linear(config.width, len(self.tokenizer.step_size))
        nn.init.zeros_(self.head.weight)
        if config.rigid:
            nn.init.zeros_(self.head.bias)

    def forward(self, slots: Slots, actions: Tensor, cache: Cache | None = None) -> tuple[Slots, Cache]:
        """Predict the frame after each frame of a sequence, in one pass.

        Args:
            slots: (B, T, K).
            actions: (B, T, K, A), each leading on from its frame.
            cache: Of the frames before the first, if there were any.

        Returns:
            The next slots (B, T, K), and the cache with which to go on from the last.
        """
        past = self.transformer.recall(self.tokenizer.motion_state(slots), slots.visible, cache)
        action = self.action_encoder(actions, past, self.tokenizer)
        contact = self.contact(slots, action.motion, action.driven) if self.contact else None

        tokens = self.tokenizer(slots, past, action.code, contact.push if contact else None)
        tokens, cache = self.transformer(tokens, action.code, slots.centres, past)

        pushed = contact.apply(slots) if contact else slots
        return self.tokenizer.advance(pushed, self.head(tokens), action.expected), cache

    def context(self, history: Slots, actions: Tensor, dt: float = 1) -> Any:
        """Cache every frame but the last, whose action is not yet known."""
        cache = self(history[:, :-1], actions)[1] if history.shape[1] > 1 else None
        return CachedState(history[:, -1:], cache)

    def step(self, state: Any, action: Tensor, dt: float = 1) -> tuple[Slots, Any]:
        """Run the transformer on one frame."""
        slots, cache = self(state.slots.expand_batch(len(action)), action[:, None], state.cache)
        return slots[:, 0], CachedState(slots, cache)

    def history_length(self, dt: float = 1) -> int:
        """The window."""
        return self.config.window

    def rounded(self) -> Dynamics:
        """Only the blocks are rounded. Slots, and the sums that move them, keep their precision."""
        rounded = deepcopy(self)
        rounded.transformer.blocks.bfloat16()
        return rounded

    def saved_activations(self) -> int:
        """Each block keeps its own."""
        return self.config.depth * super().saved_activations()


class WindowState(NamedTuple):
    """The last frames (B, T, K), and the actions (B, T - 1, K, A) between them."""

    slots: Slots
    actions: Tensor


@DYNAMICS.register("windowed-ocvp", DynamicsConfig)
class WindowedOCVP(OCVP):
    """The published form, and the baseline for speed: it has no causal mask, so each step reruns the whole window."""

    def context(self, history: Slots, actions: Tensor, dt: float = 1) -> Any:
        """Keep the history as it is."""
        return WindowState(history, actions)

    def step(self, state: Any, action: Tensor, dt: float = 1) -> tuple[Slots, Any]:
        """Run the transformer on the window, and keep its last prediction."""
        window = self.config.window
        slots = state.slots.expand_batch(len(action))[:, -window:]
        actions = torch.cat([state.actions.expand(len(action), -1, -1, -1), action[:, None]], 1)[:, -window:]
        following = self(slots, actions)[0][:, -1:]
        return following[:, 0], WindowState(Slots.cat([slots, following], 1), actions)

    def rounded(self) -> Dynamics:
        """It runs in float32, as published."""
        return self
