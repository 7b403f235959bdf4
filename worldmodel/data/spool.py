"""Writing an `.npz` file row by row, when its arrays would not fit in memory and their length is not yet known."""

import gzip
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from worldmodel.files import atomic
from worldmodel.slots import largest_shape, pad_to

COMPRESSION_LEVEL = 1  # The fastest.


class _GrowingArray:
    """An array whose rows wait, compressed, in a temporary file. Smaller rows are padded to the largest."""

    def __init__(self, file: IO[bytes], first_row: np.ndarray) -> None:
        self._file = file
        self._rows = gzip.GzipFile("", "wb", COMPRESSION_LEVEL, file)
        self._dtype = first_row.dtype
        self._runs = [(first_row.shape, 0)]  # Each shape of row in turn, with how many rows had it.

    def append(self, row: np.ndarray) -> None:
        self._rows.write(row.tobytes())
        if row.shape != self._runs[-1][0]:
            self._runs.append((row.shape, 0))
        self._runs[-1] = (row.shape, self._runs[-1][1] + 1)

    def close(self) -> None:
        self._rows.close()

    def write_npy(self, target: IO[bytes]) -> None:
        """Write all the rows in NumPy's format. No more can be added."""
        self.close()
        shapes, lengths = zip(*self._runs, strict=True)
        row_shape = largest_shape(shapes)
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": (sum(lengths), *row_shape)}
        np.lib.format.write_array_header_1_0(target, header)
        self._file.seek(0)
        with gzip.open(self._file) as rows:
            for shape, length in self._runs:
                for _ in range(length):
                    row = np.frombuffer(rows.read(math.prod(shape) * self._dtype.itemsize), self._dtype)
                    target.write(pad_to(row.reshape(shape), row_shape).tobytes())


@contextmanager
def spool(path: Path) -> Iterator[Callable[[Mapping[str, np.ndarray]], None]]:
    """Yield a function that adds one row to each named array. The file appears when the block ends without a fault."""
    path.parent.mkdir(parents=True, exist_ok=True)
    arrays: dict[str, _GrowingArray] = {}
    with ExitStack() as stack:

        def add(rows: Mapping[str, np.ndarray]) -> None:
            for name, row in rows.items():
                if name not in arrays:
                    file = stack.enter_context(TemporaryFile(dir=path.parent))
                    arrays[name] = _GrowingArray(file, row)
                    stack.callback(arrays[name].close)
                arrays[name].append(row)

        yield add
        with (
            atomic(path) as partial,
            zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL) as archive,
        ):
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    array.write_npy(member)
