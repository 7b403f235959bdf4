"""Writing an `.npz` file row by row, when its arrays would not fit in memory and their length is not yet known."""

import gzip
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from worldmodel.files import atomic


@contextmanager
def spool(path: Path) -> Iterator[Callable[[Mapping[str, np.ndarray]], None]]:
    """Yield a function that adds one row to each array. The file appears when the block ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        streams: dict[str, gzip.GzipFile] = {}
        headers: dict[str, dict[str, object]] = {}
        files, count = {}, 0

        def add(row: Mapping[str, np.ndarray]) -> None:
            nonlocal count
            count += 1
            for name, values in row.items():
                if name not in streams:
                    files[name] = stack.enter_context(TemporaryFile(dir=path.parent))
                    streams[name] = stack.enter_context(gzip.GzipFile("", "wb", 1, files[name]))
                streams[name].write(values.tobytes())
                headers[name] = {"descr": values.dtype.str, "fortran_order": False, "shape": (count, *values.shape)}

        yield add
        with atomic(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, stream in streams.items():
                stream.close()
                files[name].seek(0)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member, gzip.open(files[name]) as rows:
                    np.lib.format.write_array_header_1_0(member, headers[name])
                    shutil.copyfileobj(rows, member)
