"""Dynamics in continuous time. The transformer reads the history into a context h and a velocity v for each pose p.

    dp_k/dt = v_k        d(v_k, h_k)/dt = f(p_k, v_k, h_k) + sum_j near_kj g(p_j - p_k, v_j - v_k, h_k, h_j)

Time is counted in frames of the training data. An action over its duration replaces v, so it is carried out exactly.
Appearance changes by a linear readout of the change of h.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.dynamics.base import DYNAMICS, Dynamics
from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.tokenizers import WholeSlotTokenizer
from worldmodel.dynamics.transformer import Transformer
from worldmodel.perception.encoders.layers import zeroed
from worldmodel.slots import POSE, Slots, object_slots

CONTEXT = 24  # The width of h.
PAIR_WIDTH = 32  # Of g's hidden layers.
OWN_WIDTH = 96  # Of f's.
HISTORY = 6  # Frames that are read.
LONGEST_STEP = 1.0  # Of the solver, when it is not told how many steps to take.
SPAN = 0.15  # In image half-widths: the distance over which one slot's effect on another fades.
LATENT_PARTS = [POSE, POSE, CONTEXT]  # p, v in usual steps, and h.


class Graph(NamedTuple):
    """The M visible slots of a batch, as the nodes of a graph. Only they are integrated."""

    samples: Tensor  # (M,)
    slots: Tensor  # (M,)
    receivers: Tensor  # (E,), the node at the end of each edge
    senders: Tensor  # (E,)

    @classmethod
    def of(cls, visible: Tensor) -> "Graph":
        """Join each visible slot (B, K) to every other visible object of its sample."""
        samples, slots = visible.nonzero(as_tuple=True)
        nodes = visible.flatten().cumsum(0).view_as(visible) - 1
        sends = visible & object_slots(visible.shape[1], visible.device)
        sample, receiver, sender = (visible[:, :, None] & sends[:, None]).nonzero(as_tuple=True)
        different = receiver != sender
        return cls(samples, slots, nodes[sample, receiver][different], nodes[sample, sender][different])


class ODEState(NamedTuple):
    """Where the integration stands."""

    origin: Slots  # (B, K), the last that were seen
    graph: Graph
    first_latent: Tensor  # (M, 8 + CONTEXT), at the origin
    latent: Tensor

    def repeated(self, count: int) -> "ODEState":
        """Return the state for `count` candidates. One with a batch of 1 is repeated."""
        if len(self.origin) == count:
            return self
        origin = self.origin.expand_batch(count)
        return ODEState(
            origin, Graph.of(origin.visible), self.first_latent.repeat(count, 1), self.latent.repeat(count, 1)
        )


class InteractionField(nn.Module):
    """The rates of change of v and h: one network for a slot (f), and one for a pair (g)."""

    def __init__(self) -> None:
        super().__init__()
        inputs = sum(LATENT_PARTS)
        self.ends = nn.Linear(inputs, 2 * PAIR_WIDTH)
        self.between = nn.Linear(7, PAIR_WIDTH, bias=False)
        self.pair = nn.Sequential(nn.SiLU(), nn.Linear(PAIR_WIDTH, PAIR_WIDTH), nn.SiLU())
        self.own = nn.Sequential(
            nn.Linear(inputs + PAIR_WIDTH, OWN_WIDTH), nn.SiLU(), nn.Linear(OWN_WIDTH, OWN_WIDTH), nn.SiLU()
        )
        self.head = zeroed(OWN_WIDTH, POSE + CONTEXT)
        self.push = zeroed(PAIR_WIDTH, 1)

    def _messages(self, pose: Tensor, inputs: Tensor, graph: Graph) -> Tensor:
        """Each edge's message, followed by its push along the axis between the two slots."""
        radius = 2 * pose[:, 2:].mean(-1, keepdim=True).exp()
        bodies = torch.cat([pose[:, :2], inputs[:, POSE : POSE + 2], radius], -1)
        receiver = bodies.index_select(0, graph.receivers)
        sender = bodies.index_select(0, graph.senders)

        offset, relative_velocity = (sender - receiver)[:, :4].chunk(2, -1)
        distance = (offset.square().sum(-1, keepdim=True) + 1e-5).sqrt()
        axis = offset / distance
        gap = ((distance - receiver[:, 4:] - sender[:, 4:]) / SPAN).clamp(min=-2)
        approach = (axis * relative_velocity).sum(-1, keepdim=True)
        near = torch.sigmoid(2 - 3 * gap)

        receiving, sending = self.ends(inputs).chunk(2, -1)
        relation = self.between(torch.cat([axis, relative_velocity, approach, 3 * gap, 3 * near], -1))
        hidden = relation + receiving.index_select(0, graph.receivers) + sending.index_select(0, graph.senders)
        message = self.pair(hidden) * near
        return torch.cat([message, self.push(message) * near * axis], -1)

    def forward(self, pose: Tensor, inputs: Tensor, graph: Graph) -> Tensor:
        """Return d(v, h)/dt for M nodes, whose `inputs` are p in standard units, v and h."""
        received = inputs.new_zeros(len(inputs), PAIR_WIDTH + 2)
        received = received.index_add(0, graph.receivers, self._messages(pose, inputs, graph))
        change = 0.3 * self.head(self.own(torch.cat([inputs, received[:, :PAIR_WIDTH]], -1)))
        return change + F.pad(received[:, PAIR_WIDTH:], (0, change.shape[1] - 2))


@DYNAMICS.register("ode", DynamicsConfig)
class ODE(Dynamics):
    """A neural ordinary differential equation over slots, integrated by the midpoint method."""

    config: DynamicsConfig
    continuous = True

    def __init__(self, config: DynamicsConfig) -> None:
        super().__init__(config)
        self.slot_width = config.slot_width
        self.width = config.width
        self.transformer = Transformer(config, code_width=2)
        self.tokenizer = WholeSlotTokenizer(config)
        self.head = nn.Linear(config.width, POSE + CONTEXT)
        self.field = InteractionField()
        self.appearance_head = nn.Linear(CONTEXT, config.slot_width - POSE, bias=False)
        nn.init.zeros_(self.appearance_head.weight)

    def read(self, history: Slots, gaps: Tensor) -> ODEState:
        """Read an unevenly spaced history (B, T, K), with the time (B, T) from the frame before to each."""
        gaps = gaps[..., None, None].expand(*history.shape, 1)
        code = torch.cat([gaps.log(), torch.ones_like(gaps)], -1)
        past = self.transformer.recall(self.tokenizer.motion_state(history), history.visible, None)
        past = past._replace(change=past.change / gaps)
        tokens, _ = self.transformer(self.tokenizer(history, past, code, None), code, history.centres, past)

        origin = history[:, -1]
        correction, context = self.head(tokens[:, -1]).float().split([POSE, CONTEXT], -1)
        velocity = self.tokenizer.velocity(past)[:, -1] + 0.1 * correction
        latent = torch.cat([origin.pose[..., -POSE:], velocity, 0.5 * context], -1)[origin.visible]
        return ODEState(origin, Graph.of(origin.visible), latent, latent)

    def _derivative(self, latent: Tensor, graph: Graph, free: Tensor) -> Tensor:
        """d(p, v, h)/dt. Only the velocities of `free` nodes, which have no action, change."""
        units = self.tokenizer
        pose, velocity, context = latent.split(LATENT_PARTS, -1)
        inputs = torch.cat([(pose - units.mean[-POSE:]) / units.spread[-POSE:], velocity, context], -1)
        force, drift = self.field(pose, inputs, graph).float().split([POSE, CONTEXT], -1)
        return torch.cat([velocity * units.step_size[-POSE:], force * free, drift], -1)

    def _slots(self, state: ODEState) -> Slots:
        """Read the slots (B, K) out of a state."""
        nodes = (state.graph.samples, state.graph.slots)
        context_change = state.latent[:, -CONTEXT:] - state.first_latent[:, -CONTEXT:]
        change = self.appearance_head(context_change) * self.tokenizer.step_size[:-POSE]
        vectors = state.origin.vectors
        moved = torch.cat([vectors[nodes][:, :-POSE] + change, state.latent[:, :POSE]], -1)
        return state.origin.with_vectors(vectors.index_put(nodes, moved))

    def integrate(
        self, state: ODEState, rates: Tensor, durations: Tensor, solver_steps: int | None = None
    ) -> tuple[Slots, ODEState]:
        """Integrate over one interval.

        Args:
            state: With a batch of B, or of 1.
            rates: (B, K, 4), position changes per unit of time, or NaN.
            durations: (B,), each sample's own.
            solver_steps: By default, enough that none is longer than a training frame.

        Returns:
            The slots (B, K) at the interval's end, and the state there.
        """
        from torchdiffeq import odeint  # Here, since importing it would slow every command's start.

        state = state.repeated(len(rates))
        graph = state.graph
        rates = rates[graph.samples, graph.slots]
        free = rates.isnan().any(-1, keepdim=True)
        pose, velocity, context = state.latent.split(LATENT_PARTS, -1)
        velocity = velocity.where(free, rates.masked_fill(free, 0) / self.tokenizer.step_size[-POSE:])

        # The solver's time runs from 0 to 1, and is scaled by each node's duration. The background's is zero.
        scale = (durations[graph.samples] * (graph.slots > 0))[:, None]
        steps = solver_steps or math.ceil(durations.max() / LONGEST_STEP)
        times = torch.linspace(0, 1, 1 + steps, device=durations.device)
        start = torch.cat([pose, velocity, context], -1)
        path = odeint(lambda _, latent: scale * self._derivative(latent, graph, free), start, times, method="midpoint")

        state = state._replace(latent=path[-1])
        return self._slots(state), state

    @staticmethod
    def _stride(dt: float) -> int:
        """Training has no frames that are closer than 1, so a denser history is thinned."""
        return max(1, round(1 / dt))

    def context(self, history: Slots, actions: Tensor, dt: float = 1) -> ODEState:
        """Read the last frames. Past actions show in them, and are not needed."""
        stride = self._stride(dt)
        first = (history.shape[1] - 1) % stride
        thinned = history[:, first::stride][:, -HISTORY:]
        return self.read(thinned, history.pose.new_full(thinned.shape[:2], stride * dt))

    def step(self, state: ODEState, action: Tensor, dt: float = 1) -> tuple[Slots, ODEState]:
        """Spread the action evenly over `dt`."""
        return self.integrate(state, action / dt, action.new_full([len(action)], dt))

    def history_length(self, dt: float = 1) -> int:
        """Six frames, once thinned."""
        return (HISTORY - 1) * self._stride(dt) + 1

    def saved_activations(self) -> int:
        """The solver keeps two evaluations of the field."""
        return 2 * super().saved_activations()
