"""Random tensors with the names and shapes of iSEE's release, and the paper's equations over them in NumPy."""

from copy import copy
from itertools import pairwise

import numpy as np
from scipy.ndimage import center_of_mass, map_coordinates, maximum_filter, uniform_filter
from scipy.signal import correlate
from scipy.special import expit, softmax

SIDE = 6


def tensors(layers, plain, seed):
    """A weight and a bias for each of `layers`, and one tensor for each of `plain`."""
    rng = np.random.default_rng(seed)
    shapes = plain | {
        f"{n}.{part}": shape[:size] for n, shape in layers.items() for part, size in (("weight", 4), ("bias", 1))
    }
    drawn = {n: rng.normal(0, np.prod(shape[1:]) ** -0.5 if shape[1:] else 0.3, shape) for n, shape in shapes.items()}
    return {n: np.asarray(value + ("norm" in n and "weight" in n), np.float32) for n, value in drawn.items()}


def encoder_tensors():
    layers = {"feature_mlp.norm": (384,), "feature_mlp.fc1": (768, 384), "feature_mlp.fc2": (64, 768)}
    layers |= {"corrector.norm_features": (64,), "corrector.norm_appearance": (60,), "corrector.mlp_a.norm": (60,)}
    layers |= {"corrector.mlp_a.fc1": (256, 60), "corrector.mlp_a.fc2": (60, 256), "predictor.appearance_proj": (8, 60)}
    layers |= {"predictor.appearance_out": (60, 60), "predictor.position_out": (4, 12), "decoder.gamma_proj": (64, 34)}
    layers |= {"decoder.pose_head.layers.0": (64, 4), "decoder.pose_head.layers.1": (4, 64)}
    layers |= {
        f"decoder.mlp.layers.{i}": s for i, s in enumerate([(1024, 64), (1024, 1024), (1024, 1024), (385, 1024)])
    }
    for stream, d in (("appearance", 60), ("position", 12)):
        block = {"norm1": (d,), "norm2": (d,), "attn.qkv": (3 * d, d), "attn.out_proj": (d, d)}
        layers |= {
            f"predictor.{stream}.{n}": s for n, s in (block | {"linear1": (4 * d, d), "linear2": (d, 4 * d)}).items()
        }
    plain = {"initial_slots": (1, 11, 64)}
    for s, d, grid in (("a", 60, 64), ("p", 4, 4)):
        plain |= {f"corrector.{m}_{s}.weight": (d, d if m == "q" else grid) for m in "qkv"}
        for side in ("ih", "hh"):
            plain |= {f"corrector.gru_{s}.weight_{side}": (3 * d, d), f"corrector.gru_{s}.bias_{side}": (3 * d,)}
    return tensors(layers, plain, 0)


def walker_tensors(seed):
    layers = {"norm": (64,), "inp": (32, 64, 1, 1), "mem.zr": (64, 64, 3, 3), "mem.hn": (32, 64, 3, 3)}
    layers |= {"mem_out": (32, 32, 1, 1), "key": (32, 32, 1, 1)}
    return tensors(layers, {"log_scale": (), "log_sigma": (), "beta": (121,)}, seed)


class Equations:
    def __init__(self, weights):
        self.w = {name: value.astype(float) for name, value in weights.items()}
        self.xy = np.stack(np.meshgrid(*[np.linspace(-1, 1, SIDE)] * 2), -1).reshape(-1, 2)
        x, y = self.xy.T * np.pi / 2
        self.code = np.stack([np.sin(x), np.cos(x), np.sin(y), np.cos(y)], -1)

    def linear(self, name, x):
        return x @ self.w[f"{name}.weight"].squeeze().T + self.w.get(f"{name}.bias", 0)

    def norm(self, name, x):
        x = x - x.mean(-1, keepdims=True)
        return x / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def mlp(self, x, *names):
        for name in names[:-1]:
            x = self.linear(name, x).clip(0)
        return self.linear(names[-1], x)

    def gru(self, name, x, h):
        (r, z, n), (hr, hz, hn) = (
            np.hsplit(v @ self.w[f"{name}.weight_{s}"].T + self.w[f"{name}.bias_{s}"], 3)
            for v, s in ((x, "ih"), (h, "hh"))
        )
        return expit(z + hz) * h + expit(-z - hz) * np.tanh(n + expit(r + hr) * hn)

    def grid(self, features):
        return self.mlp(self.norm("feature_mlp.norm", features), "feature_mlp.fc1", "feature_mlp.fc2")

    def correct(self, features, a, p, iterations):
        grids = {"a": self.norm("corrector.norm_features", self.grid(features)), "p": self.code}
        attentions = []
        for _ in range(iterations):
            old = {
                "a": self.norm("corrector.norm_appearance", a),
                "p": p / np.sqrt((p**2).mean(-1, keepdims=True) + 1e-6),
            }
            logits = sum(
                self.linear(f"corrector.q_{s}", old[s]) @ self.linear(f"corrector.k_{s}", grids[s]).T for s in "ap"
            )
            attentions.append(softmax(logits / 8, 0))
            weights = attentions[-1] + 1e-8
            weights /= weights.sum(1, keepdims=True)
            a, p = (
                self.gru(f"corrector.gru_{s}", weights @ self.linear(f"corrector.v_{s}", grids[s]), old[s])
                for s in "ap"
            )
            a = a + self.mlp(self.norm("corrector.mlp_a.norm", a), "corrector.mlp_a.fc1", "corrector.mlp_a.fc2")
        return a, p, attentions

    def block(self, name, x):
        q, k, v = (
            np.hsplit(part, 4) for part in np.hsplit(self.linear(f"{name}.attn.qkv", self.norm(f"{name}.norm1", x)), 3)
        )
        heads = [softmax(q[i] @ k[i].T * np.sqrt(q[i].shape[1]), 1) @ v[i] for i in range(4)]
        x = x + self.linear(f"{name}.attn.out_proj", np.hstack(heads))
        return self.linear(
            f"{name}_out", x + self.mlp(self.norm(f"{name}.norm2", x), f"{name}.linear1", f"{name}.linear2")
        )

    def predict(self, a, p):
        cues = np.hstack([p, self.linear("predictor.appearance_proj", a)])
        return a + self.block("predictor.appearance", a), p + self.block("predictor.position", cues)

    def centres(self, p):
        """mu, in coordinates that reach -1 and 1 at the image's edges."""
        pose = self.mlp(p, "decoder.pose_head.layers.0", "decoder.pose_head.layers.1")
        return np.tanh(pose[:, :2]) * (SIDE - 1) / SIDE

    def decode(self, a, p):
        pose = self.mlp(p, "decoder.pose_head.layers.0", "decoder.pose_head.layers.1")[:, None]
        u = (self.xy - np.tanh(pose[..., :2])) / (5 * np.exp(pose[..., 2:]).clip(0.01, 4))
        waves = [wave(np.pi * 2**j * u[..., axis]) for axis in (0, 1) for wave in (np.sin, np.cos) for j in range(8)]
        inputs = np.pad(a, [(0, 0), (0, 4)])[:, None] + self.linear("decoder.gamma_proj", np.dstack([u, *waves]))
        painted = self.mlp(inputs, *(f"decoder.mlp.layers.{i}" for i in range(4)))
        masks = softmax(painted[..., -1], 0)
        return (masks[..., None] * painted[..., :-1]).sum(0), masks

    def convolve(self, name, *parts):
        image = np.pad(np.hstack(parts).T.reshape(-1, SIDE, SIDE), [(0, 0), (1, 1), (1, 1)])
        planes = [correlate(image, kernel, "valid").ravel() for kernel in self.w[f"{name}.weight"]]
        return np.stack(planes, -1) + self.w[f"{name}.bias"]

    def transitions(self, grids):
        """A walker's dense matrix T (N, N) onto each of the grids after the first."""
        memory = np.zeros((SIDE**2, 32))
        embeddings = []
        for h in grids:
            x = self.linear("inp", self.norm("norm", h))
            keep, reset = np.hsplit(expit(self.convolve("mem.zr", x, memory)), 2)
            memory = keep * memory + (1 - keep) * np.tanh(self.convolve("mem.hn", x, reset * memory))
            e = self.linear("key", x + self.linear("mem_out", memory))
            embeddings.append(e / np.linalg.norm(e, axis=1, keepdims=True))
        dy, dx = (part - part[:, None] + 5 for part in np.divmod(np.arange(SIDE**2), SIDE))
        scale = np.exp(self.w["log_scale"])
        return [softmax(scale * old @ new.T + self.w["beta"][11 * dy + dx], 1) for old, new in pairwise(embeddings)]

    def fixed_points(self):
        p = np.zeros((SIDE**2, 4))
        for _ in range(200):
            p = self.gru("corrector.gru_p", self.linear("corrector.v_p", self.code), p)
        return p


def block_means(image):
    """Over the part of each 3 x 3 block that is inside the image."""
    return uniform_filter(image, 3, mode="constant") / uniform_filter(np.ones_like(image), 3, mode="constant")


class SlotHistory:
    """TEN for one slot (Eq. 4-6). Attention is an image."""

    def __init__(self, first, last):
        self.held = False
        self.reference = np.sort(first, None)[-4:].mean()
        self.local_reference = self.average = block_means(first).max()
        self.mask = last

    def step(self, first, last):
        evidence = np.sort(first, None)[-4:].mean()
        local = block_means(first * maximum_filter(self.mask / self.mask.max(), 5, mode="constant")).max()
        if self.held:
            self.held = evidence < 0.9 * self.reference
        else:
            self.held = local < 0.5 * self.local_reference and min(1, local / (2 * self.average)) ** 8 < 0.5
        self.reference = max(self.reference, evidence)
        self.local_reference = max(self.local_reference, local)
        self.average = (self.average + local) / 2
        self.mask = self.mask if self.held else last


class SlotWalk:
    """The ensemble's walk for one slot (Eq. 7), from an anchor p."""

    def __init__(self, p, table, members):
        distances = np.linalg.norm(table - p, axis=1)
        self.table = table
        self.anchor = p
        self.patch = distances.argmin()
        self.distance = distances.min()
        self.pi = np.eye(SIDE**2)[[self.patch] * members]

    def stepped(self, matrices):
        other = copy(self)
        other.pi = np.stack([pi @ matrix for pi, matrix in zip(self.pi, matrices, strict=True)])
        return other

    def position(self):
        pi = self.pi.mean(0).reshape(SIDE, SIDE)
        mode = np.unravel_index(block_means(pi).argmax(), pi.shape)
        near = (np.abs(np.indices(pi.shape) - np.reshape(mode, (2, 1, 1))) <= 1).all(0)
        mean = np.reshape(center_of_mass(pi * near), (2, 1))
        there = [map_coordinates(plane.reshape(pi.shape), mean, order=1, mode="nearest")[0] for plane in self.table.T]
        return self.anchor + there - self.table[self.patch]


def algorithm_1(encoder, walkers, features, d_max):
    """Yield each frame's corrected appearances, held flags, decoded centres of the walks, and which were written.

    As in the release, an odd frame ends with a trial step onto the next frame.
    """
    table = encoder.fixed_points()
    grids = [encoder.grid(frame).astype(np.float16).astype(float) for frame in features[::2]]
    onto = [None, *zip(*(walker.transitions(grids) for walker in walkers), strict=True)]
    a, p = np.hsplit(encoder.w["initial_slots"][0], [60])
    kept, step_flags, step_positions = None, [], []
    for t, frame in enumerate(features):
        a, p, attentions = encoder.correct(frame, a, p, 2 if t else 3)
        images = list(zip(*(attentions[i].reshape(-1, SIDE, SIDE) for i in (0, -1)), strict=True))
        if t == 0:
            histories = [SlotHistory(*own) for own in images]
            walks = [SlotWalk(own, table, len(walkers)) for own in p]
        else:
            for history, own in zip(histories, images, strict=True):
                history.step(*own)
        held = np.array([history.held for history in histories])
        kept = np.where(held[:, None], kept, a) if t else a

        if t % 2 == 0:
            step_flags.append(held)
            step_positions.append(p)
        if t % 2 == 0 and t:
            for k in np.flatnonzero(~np.any(step_flags[-3:], 0)):
                walks[k] = SlotWalk(step_positions[-2][k], table, len(walkers))
            walks = [walk.stepped(onto[t // 2]) for walk in walks]
        ahead = [walk.stepped(onto[t // 2 + 1]) for walk in walks] if t % 2 and t + 1 < len(features) else walks
        written = held & [walk.distance <= d_max for walk in walks]

        yield a, held, encoder.centres(np.stack([walk.position() for walk in walks])), written
        a, p = encoder.predict(kept, np.where(written[:, None], [walk.position() for walk in ahead], p))
