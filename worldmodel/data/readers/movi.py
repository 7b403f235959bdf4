"""MOVi by name. A shard is fetched when its first clip is needed, and an interrupted download resumes."""

import os
import re
from collections.abc import Iterator
from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock
from tqdm import tqdm

from worldmodel.data.clips import Clip, Part
from worldmodel.data.readers import tfds
from worldmodel.errors import WorldModelError

NAME = re.compile(r"(movi_[a-f])(?:/(128x128|256x256|512x512))?")
BUCKET, VERSION = "https://storage.googleapis.com/kubric-public/tfds", "1.0.0"
TRIES, TIMEOUT = 3, 30  # In a row without progress; in seconds.


def _fetch_rest(url: str, partial_file: Path) -> None:
    done = partial_file.stat().st_size
    with urlopen(Request(url, headers={"Range": f"bytes={done}-"} if done else {}), timeout=TIMEOUT) as response:
        done *= response.status == HTTPStatus.PARTIAL_CONTENT
        total = None if response.length is None else done + response.length
        progress = tqdm(desc=partial_file.stem[1:], total=total, initial=done, unit="B", unit_scale=True)
        with partial_file.open("ab" if done else "wb") as file, progress:
            while block := response.read1(1 << 20):
                progress.update(file.write(block))
        if response.length:
            raise HTTPException("the connection closed early")


def download(url: str, path: Path) -> Path:
    """The file takes its name only once it is whole."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_file, failures = path.with_name(f".{path.name}.part"), 0
    with FileLock(path.with_name(".lock")):
        while not path.exists():
            partial_file.touch()
            before = partial_file.stat().st_size
            try:
                _fetch_rest(url, partial_file)
                partial_file.replace(path)
            except (OSError, HTTPException) as error:
                if isinstance(error, HTTPError) and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    partial_file.write_bytes(b"")
                if (failures := 1 if partial_file.stat().st_size > before else failures + 1) == TRIES:
                    raise WorldModelError(
                        f"cannot download {url} ({error}); run the command again to resume, or put it in {path.parent}"
                    ) from error
    return path


def parts(name: str, size: str | None) -> list[Part]:
    home = os.environ.get("WORLDMODEL_DATA") or Path.home() / ".cache" / "worldmodel"
    place = f"{name}/{size or '256x256'}/{VERSION}"
    url, folder = (
        f"{os.environ.get('WORLDMODEL_MOVI_URL', BUCKET).rstrip('/')}/{place}",
        Path(home).expanduser() / place,
    )
    download(f"{url}/{tfds.INFO}", folder / tfds.INFO)

    def clips(split: str, count: int) -> Iterator[Clip]:
        for index in range(count):
            file = f"{name}-{split}.tfrecord-{index:05d}-of-{count:05d}"
            yield from tfds.shard_clips(download(f"{url}/{file}", folder / file), file)

    known = {split: lengths for split, lengths in tfds.shard_lengths(folder).items() if split.isidentifier()}
    return [Part(split, partial(clips, split, len(lengths))) for split, lengths in known.items()]
