"""Downloads that resume where they were interrupted."""

from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock
from tqdm import tqdm

from worldmodel.errors import WorldModelError

TRIES = 3  # In a row without progress.
TIMEOUT_SECONDS = 30
BLOCK_BYTES = 1 << 20


def download(url: str, path: Path) -> Path:
    """Fetch a file unless it is there, and return its path. It takes its name only once it is whole."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_file = path.with_name(f".{path.name}.part")
    failures = 0
    with FileLock(path.with_name(".lock")):
        while not path.exists():
            partial_file.touch()
            size_before = partial_file.stat().st_size
            try:
                _fetch_rest(url, partial_file)
                partial_file.replace(path)
            except (OSError, HTTPException) as error:
                if isinstance(error, HTTPError) and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    partial_file.write_bytes(b"")
                made_progress = partial_file.stat().st_size > size_before
                failures = 1 if made_progress else failures + 1
                if failures == TRIES:
                    raise WorldModelError(
                        f"cannot download {url} ({error}); run the command again to resume, or put it in {path.parent}"
                    ) from error
    return path


def _fetch_rest(url: str, partial_file: Path) -> None:
    """Append what the file lacks, or start over if the server does not send ranges."""
    done = partial_file.stat().st_size
    request = Request(url, headers={"Range": f"bytes={done}-"} if done else {})
    with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            done = 0
        total = None if response.length is None else done + response.length
        progress = tqdm(desc=partial_file.stem.lstrip("."), total=total, initial=done, unit="B", unit_scale=True)
        with partial_file.open("ab" if done else "wb") as file, progress:
            while block := response.read1(BLOCK_BYTES):
                progress.update(file.write(block))
        if response.length:
            raise HTTPException("the connection closed early")
