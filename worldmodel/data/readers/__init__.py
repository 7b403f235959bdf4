"""Finding the clips at a path, whatever their format. Each format has a module here."""

from collections.abc import Iterator
from pathlib import Path

from worldmodel.data.clips import Clip, Part
from worldmodel.data.readers import movi, splits, tfds, walk, ytvis
from worldmodel.errors import WorldModelError
from worldmodel.frames import check_rate


def find_clips(
    data: str | Path, split: str | None = None, fps: float | None = None, usual_split: str = "validation"
) -> Iterator[Clip]:
    """The clips of a file, of a folder and those below it, or of a MOVi dataset by name.

    Args:
        data: A path, or a name such as "movi_c".
        split: The split to read, of a dataset that has several.
        fps: Take the frames as evenly spaced at this rate, whatever their own times.
        usual_split: The split to read if none is named: "validation" or "train".
    """
    parts = splits.choose(_parts(data), split, usual_split, data)
    clips = (clip for part in parts for clip in part.clips())
    if fps is None:
        return clips
    check_rate(fps)
    return (clip.at_rate(fps) for clip in clips)


def find_splits(data: str | Path) -> list[str]:
    """The splits of what `find_clips` takes, such as ["train", "validation"]. Empty if it is not divided."""
    return splits.present_in(_parts(data))


def held_out_split(data: str | Path, training_split: str | None = None) -> str | None:
    """The validation or test split that stays unseen when `training_split`, or the usual one, is trained on.

    None if there is no such split. `splits.share` then divides the training clips.
    """
    parts = _parts(data)
    trained_on = splits.present_in(splits.choose(parts, training_split, "train", data))
    unseen = set(splits.present_in(parts)) - set(trained_on)
    return next((split for split in splits.HELD_OUT if split in unseen), None)


def _parts(data: str | Path) -> list[Part]:
    path = Path(data).expanduser()
    if path.is_dir():
        parts = walk.folder_parts(path)
    elif path.exists():
        parts = _file_parts(path)
    else:
        parts = _named_parts(path)
    if not parts:
        raise WorldModelError(f"no clips in {data}: no videos, images, arrays, shards or known dataset")
    return parts


def _file_parts(path: Path) -> list[Part]:
    if path.suffix.lower() == ".json":
        return [ytvis.index_part(path)]
    if tfds.SHARD.fullmatch(path.name):
        return tfds.parts({path: path.name}, whole_folder=False)
    return [walk.file_part(path, path.name, None)]


def _named_parts(name: Path) -> list[Part]:
    match = movi.NAME.fullmatch(name.as_posix().lower().replace("-", "_"))
    if match is None:
        raise WorldModelError(f"no such video, folder or dataset: {name}")
    return movi.parts(match["name"], match["size"])
