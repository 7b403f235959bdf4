"""Walking a tree of folders, and deciding which of its files make up clips."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from natsort import natsorted, ns

from worldmodel import images, outputs
from worldmodel.data.clips import Clip, Part
from worldmodel.data.readers import arrays, davis, folders, kitti, lacater, splits, stills, tars, tfds, video, ytvis
from worldmodel.data.store import FIELDS, Store


def folder_parts(root: Path) -> list[Part]:
    """The clips in a folder and in those below it. Files that our commands wrote are passed over."""
    return _walk(root, root, None, set())


def file_part(path: Path, name: str, split: str | None) -> Part:
    """The clips in one file. `split` is its folder's, which the name of a tar file overrules."""
    if path.suffix.lower() == tars.SUFFIX:
        split = splits.split_within(path.stem) or split
    return Part(split, partial(_file_clips, path, name))


def _file_clips(path: Path, name: str) -> Iterator[Clip]:
    suffix = path.suffix.lower()
    if suffix == tars.SUFFIX:
        yield from tars.tar_clips(path, name)
    elif suffix in arrays.SUFFIXES:
        yield arrays.array_clip(path, name)
    elif suffix in images.SUFFIXES:
        yield stills.image_clip(path, name)
    else:
        yield lacater.with_target(video.video_clip(path, name), path)


def _walk(folder: Path, root: Path, split: str | None, visited: set[Path]) -> list[Part]:
    """`split` is that of the folders above. `visited` is kept since links may lead in a circle."""
    if folder.resolve() in visited:
        return []
    visited.add(folder.resolve())
    indexed = lacater.parts(folder) or ytvis.parts(folder)
    if indexed:
        return indexed

    files, subfolders = _listing(folder)
    shards = [file for file in files if tfds.SHARD.fullmatch(file.name)]
    pictures = [file for file in files if file.suffix.lower() in images.SUFFIXES]
    clip_files = [file for file in files if _holds_clips(file)]
    if clip_files or shards or len(pictures) == 1:  # A folder of nothing but images is opened only when it is read.
        pictures, animations = _stills_and_animations(pictures)
        clip_files += animations
    has_frames = _are_frames(len(pictures), len(clip_files) + len(shards))
    if has_frames:  # An array beside them holds their poses, or the like.
        clip_files = [file for file in clip_files if file.suffix.lower() not in arrays.SUFFIXES]

    parts = tfds.parts({file: _name(file, root) for file in shards}, whole_folder=True)
    parts += [file_part(file, _name(file, root), split) for file in clip_files]
    for subfolder in subfolders:
        if not _holds_masks(subfolder):
            parts += _walk(subfolder, root, splits.split_named(subfolder.name) or split, visited)
    is_all_there_is = folder == root and not parts
    if pictures and (has_frames or is_all_there_is):
        parts.insert(0, _pictures_part(pictures, root, split))
    return parts


def _listing(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's files and subfolders in counting order, so that 2 comes before 10, without hidden ones and ours."""
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX"]
    shown = natsorted(shown, lambda entry: (Path(entry.name).stem, entry.name), alg=ns.IGNORECASE)
    ours = outputs.written_in(folder)
    files = [Path(entry) for entry in shown if not entry.is_dir() and entry.name not in ours]
    cache_kind = Store.kind(folder)
    if cache_kind:
        files = [file for file in files if not _is_cached_array(file, cache_kind)]
    return files, [Path(entry) for entry in shown if entry.is_dir()]


def _is_cached_array(file: Path, kind: str) -> bool:
    """Whether a file in a cache's folder is the cache's: `CLIP.FIELD.npy`, or the backbone's position directions."""
    endings = tuple(f".{field}.npy" for field in FIELDS[kind])
    return file.name.endswith(endings) or file.name == "position_directions.npy"


def _name(path: Path, root: Path) -> str:
    return root.resolve().name if path == root else path.relative_to(root).as_posix()


def _holds_clips(file: Path) -> bool:
    """Whether a file is an array, a tar file or a video."""
    suffix = file.suffix.lower()
    if suffix in images.SUFFIXES:
        return False
    return suffix in (*arrays.SUFFIXES, tars.SUFFIX) or video.is_video(file.name, lambda: file.open("rb"))


def _stills_and_animations(pictures: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    is_animated = {file: stills.is_animated(file) for file in pictures}
    return [file for file in pictures if not is_animated[file]], [file for file in pictures if is_animated[file]]


def _are_frames(picture_count: int, clip_count: int) -> bool:
    """A folder may have a poster of its own, and a poster and a thumbnail for each clip. More images are frames."""
    return picture_count > 2 * clip_count + 1


def _holds_masks(folder: Path) -> bool:
    """Whether a folder has the masks of the frames in another beside it."""
    frame_folders = [frames for frames, twins in folders.TWINS.items() if folder.name in twins]
    if folder.name == kitti.MASK_FOLDER:
        frame_folders += kitti.FRAME_FOLDERS
    return any((folder.parent / name).is_dir() for name in frame_folders)


def _pictures_part(pictures: Sequence[Path], root: Path, split: str | None) -> Part:
    folder = pictures[0].parent
    kitti_split = kitti.split_of(folder)
    if kitti_split:
        return Part(kitti_split, lambda: [kitti.sequence_clip(pictures, _name(folder, root))])
    return Part(davis.split_of(folder) or split, partial(_picture_clips, pictures, root))


def _picture_clips(pictures: Sequence[Path], root: Path) -> Iterator[Clip]:
    """The still images of a folder are one clip, and each animated image is another."""
    frames, animations = _stills_and_animations(pictures)
    if not animations or _are_frames(len(frames), len(animations)):
        yield folders.folder_clip(frames, _name(pictures[0].parent, root))
    for file in animations:
        yield stills.animation_clip(file, _name(file, root))
