"""`worldmodel eval` on the long scenes with occlusions."""

import zlib
from argparse import Namespace
from itertools import count

import numpy as np
import torch
from tqdm import tqdm

from worldmodel import ranks
from worldmodel.data import generated
from worldmodel.data.caching import check_backbone, clip_inputs, read_inputs
from worldmodel.data.store import Store
from worldmodel.evaluation.ablations import EVERY, VARIANTS, score_film
from worldmodel.evaluation.occlusions import Occlusion, Target, choose, find_occlusions
from worldmodel.evaluation.probe import Path, within_object_r2
from worldmodel.evaluation.scores import Scores
from worldmodel.evaluation.summary import Summary, summarise
from worldmodel.model import WorldModel
from worldmodel.perception.encoders.features import with_backbone
from worldmodel.slots import POSE

FAMILIES = ("cones", "cones-moving")
OCCLUSIONS, FPS = 150, 24


def _survey(
    arguments: Namespace, family: str
) -> tuple[dict[int, tuple[Target, bytes, tuple[int, ...]]], list[Occlusion]]:
    """Each clip's target, packed masks and their shape: `--episodes` clips, or enough to score 150 occlusions."""
    clips, found = {}, list[Occlusion]()
    for seed in tqdm(count(arguments.seed), f"{family}: truth", unit="clip"):
        with generated.rendering():
            from worldmodel.envs.scenes import film

            truth = film(family, arguments.split, seed).truth()
        target = Target.from_masks(truth.masks == 1, truth.amodal, truth.contained, truth.carried)
        clips[seed] = target, zlib.compress(truth.masks[::EVERY].tobytes(), 1), truth.masks[::EVERY].shape
        found += find_occlusions(target, seed, EVERY)
        if len(clips) == arguments.episodes or (arguments.episodes is None and len(choose(found)) >= OCCLUSIONS):
            break
    return clips, choose(found)


def _probe(clips: list[list[Path]]) -> Scores:
    """Fitted on the first half of the clips, and scored on the rest."""
    halves = clips[: len(clips) // 2], clips[len(clips) // 2 :]
    return {
        f"{name}_r2": within_object_r2(
            *([(code[:, part], at) for clip in half for code, at in clip] for half in halves)
        )
        for name, part in {"position": slice(-POSE, None), "appearance": slice(-POSE)}.items()
    }


def score_films(arguments: Namespace, model: WorldModel, family: str) -> dict[str, Summary]:
    """`--data` may name a feature cache of these clips, which saves most of the time."""
    if cache := arguments.data and Store(arguments.data, "features"):
        check_backbone(cache, with_backbone(model.encoder))
    (clips, occlusions), scored = _survey(arguments, family), []
    for seed in tqdm(ranks.jobs(sorted({occlusion.clip for occlusion in occlusions})), family, unit="clip"):
        target, packed, shape = clips[seed]
        name = generated.scene_name(family, arguments.split, seed, shape[0])
        if cache and name in cache:
            inputs = read_inputs(cache, name)
        else:
            arrays = clip_inputs(
                generated.scene(family, arguments.split, seed)[0], with_backbone(model.encoder).backbone()
            )
            inputs = torch.from_numpy(arrays["features"]), torch.from_numpy(arrays["pixels"])
        truth = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(shape)
        scored.append(score_film(model, inputs, truth, target, [one for one in occlusions if one.clip == seed]))

    scored = ranks.collected(scored)
    rows, paths = (
        {name: [row for own, _ in scored for row in own[name]] for name in VARIANTS},
        [seen for _, seen in scored],
    )
    sections = {name: summarise(dict(sorted(row.items())) for row in part) for name, part in rows.items()}
    facts: Scores = {"clips": len(clips), "occlusions": len(occlusions)}
    if occlusions:
        facts["median_seconds"] = float(np.median([occlusion.length for occlusion in occlusions])) / FPS
    return {"scenes": summarise([facts]), **sections, **({"probe": summarise([_probe(paths)])} if paths[1:] else {})}
