"""Object permanence on the long generated scenes with occlusions, by iSEE's protocol."""

import zlib
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from worldmodel import ranks
from worldmodel.data import generated
from worldmodel.data.caching import check_backbone, clip_inputs, read_inputs
from worldmodel.data.store import Store
from worldmodel.evaluation.ablations import STRIDE, TARGET, VARIANTS, score_film
from worldmodel.evaluation.occlusions import Occlusion, Target, choose, find_occlusions
from worldmodel.evaluation.permanence import summarise_occlusions
from worldmodel.evaluation.probe import ObjectPath, within_object_r2
from worldmodel.evaluation.summary import Scores, Summary, summarise
from worldmodel.model import WorldModel
from worldmodel.perception.encoders.features import FeatureEncoder, with_backbone
from worldmodel.slots import POSE

FAMILIES = ("cones", "cones-moving")
WANTED_OCCLUSIONS = 150
FPS = 24


class _Truth(NamedTuple):
    """One clip's. Its masks are compressed, since those of all the clips wait in memory."""

    target: Target
    compressed_masks: bytes
    shape: tuple[int, ...]  # (T, H, W), of the frames that the model sees.

    def masks(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self.compressed_masks), np.uint8).reshape(self.shape)


def _render_truth(family: str, split: str, seed: int) -> _Truth:
    with generated.rendering():
        from worldmodel.envs.scenes import film

        truth = film(family, split, seed).truth()
    target = Target.from_masks(truth.masks == TARGET, truth.amodal, truth.contained, truth.carried)
    masks = truth.masks[::STRIDE]
    return _Truth(target, zlib.compress(masks.tobytes(), 1), masks.shape)


def _survey(family: str, split: str, first_seed: int, clips: int | None) -> tuple[dict[int, _Truth], list[Occlusion]]:
    """The truth of each clip by its seed, and the occlusions to score."""
    truths = {}
    found: list[Occlusion] = []
    for seed in tqdm(count(first_seed), f"{family}: truth", unit="clip"):
        truths[seed] = _render_truth(family, split, seed)
        found += find_occlusions(truths[seed].target, seed, STRIDE)
        has_enough = len(choose(found)) >= WANTED_OCCLUSIONS if clips is None else len(truths) == clips
        if has_enough:
            break
    return truths, choose(found)


def _inputs(encoder: FeatureEncoder, key: generated.SceneKey, cache: Store | None) -> tuple[Tensor, Tensor]:
    """A scene's features and pixels."""
    name = generated.scene_name(*key)
    if cache is not None and name in cache:
        return read_inputs(cache, name)
    arrays = clip_inputs(generated.scene_frames(*key), encoder.backbone())
    return torch.from_numpy(arrays["features"]), torch.from_numpy(arrays["pixels"])


def _stream_paths(clips: Sequence[list[ObjectPath]], stream: slice) -> list[ObjectPath]:
    return [(codes[:, stream], centres) for paths in clips for codes, centres in paths]


def _probe_scores(clips: Sequence[list[ObjectPath]]) -> Scores:
    """How much motion each stream of a slot holds. The probe is fitted on the first half of the clips."""
    middle = len(clips) // 2
    streams = {"position_r2": slice(-POSE, None), "appearance_r2": slice(-POSE)}
    return {
        name: within_object_r2(_stream_paths(clips[:middle], stream), _stream_paths(clips[middle:], stream))
        for name, stream in streams.items()
    }


def score_films(
    model: WorldModel,
    family: str,
    split: str = "test",
    first_seed: int = 0,
    clips: int | None = None,
    cache: Store | None = None,
) -> dict[str, Summary]:
    """Score a model through occlusions, with and without TEN and the walker.

    Args:
        model: One whose encoder reads a backbone's features.
        family: One of `FAMILIES`.
        split, first_seed: Of the generated scenes.
        clips: How many. By default, enough to score 150 occlusions.
        cache: A feature cache of these clips, which saves most of the time.

    Returns:
        Summaries by section: the scenes, each variant of the model, and the probe.
    """
    encoder = with_backbone(model.encoder)
    if cache is not None:
        check_backbone(cache, encoder)
    truths, occlusions = _survey(family, split, first_seed, clips)

    films = []
    for seed in tqdm(ranks.jobs(sorted({occlusion.clip for occlusion in occlusions})), family, unit="clip"):
        truth = truths[seed]
        inputs = _inputs(encoder, (family, split, seed, truth.shape[0]), cache)
        own = [occlusion for occlusion in occlusions if occlusion.clip == seed]
        films.append(score_film(model, inputs, truth.masks(), truth.target, own))
    films = ranks.collected(films)

    counts: Scores = {"clips": len(truths), "occlusions": len(occlusions)}
    if occlusions:
        counts["median_seconds"] = float(np.median([occlusion.length for occlusion in occlusions])) / FPS
    sections = {"scenes": summarise([counts])}
    for variant in VARIANTS:
        sections[variant] = summarise_occlusions(row for film in films for row in film.rows[variant])
    if len(films) > 1:
        sections["probe"] = summarise([_probe_scores([film.paths for film in films])])
    return sections
