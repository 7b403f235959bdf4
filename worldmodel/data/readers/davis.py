"""DAVIS: the splits that `ImageSets/` lists for the sequences in `JPEGImages/`."""

from functools import lru_cache
from pathlib import Path, PurePosixPath

from worldmodel.data.readers.splits import SPELLINGS
from worldmodel.files import read_text

UNLISTED = "unlisted"  # The split of a sequence that no list names, so that it joins none of the others.
LISTS = ("train", "val", "test-dev", "test-challenge")


def split_of(folder: Path) -> str | None:
    """The split of a folder such as `JPEGImages/480p/bear`. None if there are no lists beside its `JPEGImages`."""
    folder = folder.absolute()
    images = next((parent for parent in folder.parents[:2] if parent.name == "JPEGImages"), None)
    if images is None:
        return None
    splits: dict[str, str] = {}
    # DAVIS 2016 has its lists under `480p`. Later editions have them under their years, and the latest wins.
    editions = sorted((images.parent / "ImageSets").glob("*/"), key=lambda path: (path.name.isdigit(), path.name))
    for edition in editions:
        for name in LISTS:
            file = edition / f"{name}.txt"
            if file.is_file():
                splits |= dict.fromkeys(_sequences(file, file.stat().st_mtime_ns), SPELLINGS.get(name, name))
    return splits.get(folder.name, UNLISTED) if splits else None


@lru_cache(32)
def _sequences(file: Path, _modified: int) -> set[str]:
    """The sequences in a list, whose lines are their names or, in 2016, the paths of a frame and its mask."""
    paths = [PurePosixPath(line.split()[0]) for line in read_text(file).splitlines() if line.strip()]
    return {path.parent.name or path.name for path in paths}
