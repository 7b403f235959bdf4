"""Telling whether a file holds the very weights of a backbone that a preset names.

A file's checksum would refuse an honest copy that was saved again, under other names or in half precision. A signature
survives that. It has two parts: a checksum of every weight's sign, and a measure of every tensor's size.
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from worldmodel.perception.backbones.config import REVISION

ROUNDING = 0.02  # Rounding to bfloat16 moves `log_norms` by less than this.


class Signature(NamedTuple):
    """A summary of a set of tensors that does not depend on their names, order or precision."""

    signs: int  # The sum of the CRC-32s of each tensor's sign bits.
    log_norms: float  # The sum of log(1 + norm) over the tensors.

    @classmethod
    def of(cls, tensors: Iterable[Tensor]) -> "Signature":
        """Compute the signature of tensors on the CPU."""
        signs = 0
        log_norms = 0.0
        for tensor in tensors:
            signs += zlib.crc32(np.packbits(tensor.signbit().numpy()).tobytes())
            log_norms += float(tensor.float().square().sum().sqrt().log1p())
        return cls(signs, log_norms)

    def matches(self, other: "Signature") -> bool:
        """Whether both describe the same weights."""
        return self.signs == other.signs and abs(self.log_norms - other.log_norms) < ROUNDING


# By revision on the Hugging Face hub.
SIGNATURES = {
    REVISION: Signature(509272656269, 581.726),  # facebook/dinov2-with-registers-small
    "ed25f3a31f01632728cabb09d1542f84ab7b0056": Signature(519029124558, 539.370),  # facebook/dinov2-small
    "f9e44c814b77203eaa57a6bdbbd535f21ede1415": Signature(502401602972, 617.099),  # facebook/dinov2-base
}
