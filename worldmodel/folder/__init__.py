"""A trained model on disk: `model.json`, and one safetensors file for each of its parts. Nothing in it is ever run.

`model.json` gives each part's registered kind, its settings and the SHA-256 of its file. So a file that is damaged,
or that comes from another model, is refused.
"""

from worldmodel.folder.parts import FORMAT, Parts
from worldmodel.folder.reading import (
    BUNDLED,
    DEFAULT_MODEL,
    bundled,
    locate,
    read_description,
    read_encoder,
    read_parts,
)
from worldmodel.folder.writing import check_vacant, write_parts

__all__ = [
    "BUNDLED",
    "DEFAULT_MODEL",
    "FORMAT",
    "Parts",
    "bundled",
    "check_vacant",
    "locate",
    "read_description",
    "read_encoder",
    "read_parts",
    "write_parts",
]
