"""Finding the clips at a path, whatever their format. Each format has a module here."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from natsort import natsorted, ns

from worldmodel.data.clips import Clip, Part
from worldmodel.data.readers import arrays, folders, kitti, lacater, movi, splits, tars, tfds, video, ytvis
from worldmodel.errors import WorldModelError
from worldmodel.frames import check_rate
from worldmodel.images import SUFFIXES as IMAGE_SUFFIXES

# A folder of frames, and one beside it that holds their masks.
MASK_FOLDERS = [
    *folders.TWINS.items(),
    *((frames, "instances") for frames in ("images", "image_02", "training", "data_tracking_image_2")),
]
OUR_FOLDERS = ("store.json", "model.json", "tracks.npz", "plan.npz", "predict.npz")  # Files that mark our own output.


def listing(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's files and subfolders in counting order, so that 2 comes before 10. Hidden ones are left out."""
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX"]
    shown = natsorted(shown, lambda entry: (Path(entry.name).stem, entry.name), alg=ns.IGNORECASE)
    return [Path(e) for e in shown if not e.is_dir()], [Path(e) for e in shown if e.is_dir()]


def _file_clips(path: Path, name: str) -> Iterator[Clip]:
    if (suffix := path.suffix.lower()) == ".tar":
        yield from tars.tar_clips(path, name)
    elif suffix in arrays.SUFFIXES:
        yield arrays.array_clip(path, name)
    elif suffix in IMAGE_SUFFIXES:
        yield folders.files_clip([path], name)
    else:
        yield lacater.labelled(video.video_clip(path, name), path.absolute().parent.parent, path.stem)


def _file_part(path: Path, name: str, split: str | None) -> Part:
    return Part(
        splits.split_within(path.stem) or split if path.suffix == ".tar" else split, partial(_file_clips, path, name)
    )


def _frames_part(pictures: list[Path], name: str, split: str | None) -> Part:
    if sequence := kitti.split_of(pictures[0].parent):
        return Part(sequence, lambda: [kitti.sequence_clip(pictures, name)])
    return Part(split, lambda: [folders.folder_clip(pictures, name)])


def _folder_parts(folder: Path, root: Path, split: str | None, seen: set[Path]) -> list[Part]:
    """`seen` holds the folders already visited, since links may lead in a circle."""
    if folder.resolve() in seen or (folder != root and any((folder / mark).exists() for mark in OUR_FOLDERS)):
        return []
    seen.add(folder.resolve())
    if indexed := lacater.parts(folder) or ytvis.parts(folder):
        return indexed
    files, below = listing(folder)
    names = {file: file.relative_to(root).as_posix() for file in files}
    shards = [file for file in files if tfds.SHARD.fullmatch(file.name)]
    found = tfds.parts(shards, [names[file] for file in shards], whole_folder=True)
    whole = [file for file in files if file.suffix.lower() in (*video.SUFFIXES, *arrays.SUFFIXES, ".tar")]
    # Beside videos or subfolders, a few images are posters or thumbnails. Beside many, an array is their poses or such.
    pictures = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    is_clip = len(pictures) > 2 * len(whole + shards) + 1
    if is_clip:
        whole = [file for file in whole if file.suffix.lower() not in arrays.SUFFIXES]
    found += [_file_part(file, names[file], split) for file in whole]
    for inner in below:
        if not any(inner.name == masks and (folder / frames).is_dir() for frames, masks in MASK_FOLDERS):
            found += _folder_parts(inner, root, splits.split_named(inner.name) or split, seen)
    if pictures and (is_clip or (folder == root and not found)):
        name = root.resolve().name if folder == root else folder.relative_to(root).as_posix()
        found.insert(0, _frames_part(pictures, name, split))
    return found


def _parts(path: Path) -> list[Part]:
    if path.is_dir():
        return _folder_parts(path, path, None, set())
    if not path.exists():
        if named := movi.NAME.fullmatch(path.as_posix().lower().replace("-", "_")):
            return movi.parts(named[1], named[2])
        raise WorldModelError(f"no such video, folder or dataset: {path}")
    if path.suffix.lower() == ".json":
        return [ytvis.index_part(path)]
    return tfds.parts([path], [path.name], whole_folder=False) or [_file_part(path, path.name, None)]


def find_clips(
    data: str | Path, split: str | None = None, fps: float | None = None, usual_split: str = "validation"
) -> Iterator[Clip]:
    """The clips of a file, of a folder and those below it, or of a MOVi dataset by name. `fps` overrules their rate."""
    if not (parts := _parts(Path(data).expanduser())):
        raise WorldModelError(f"no clips in {data}: no videos, images, arrays, shards or known dataset")
    rate = None if fps is None else check_rate(fps)
    clips = (clip for part in splits.choose(parts, split, usual_split, data) for clip in part.clips())
    return (replace(clip, fps=rate or clip.fps) for clip in clips)
