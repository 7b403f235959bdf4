"""Clips made of images: a series of them, or the pages of an animated WebP, PNG or AVIF file or of a TIFF stack."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from pathlib import Path

import numpy as np
from PIL import ImageSequence

from worldmodel.data.clips import Clip, Picture
from worldmodel.errors import WorldModelError
from worldmodel.files import digest
from worldmodel.frames import MODEL_FPS
from worldmodel.images import bit_depth, open_image, page_values, read_values, to_rgb

# JPEG is not among them: the further pages in a phone's photograph are previews and depth maps.
PAGED_SUFFIXES = (".png", ".apng", ".webp", ".avif", ".tif", ".tiff")


def pictures_of(images: Sequence[Path] | Sequence[bytes], label: object = None) -> list[Picture]:
    """The frames in a series of images. Those of 16 bits share one scale. `label` is what errors call them."""
    depth = cache(lambda: bit_depth(read_values(image, label) for image in images))

    def read(image: Path | bytes) -> np.ndarray:
        return to_rgb(read_values(image, label), depth)

    return [Picture(partial(read, image)) for image in images]


def files_clip(frames: Sequence[Path], name: str) -> Clip:
    """The clip that has these images as its frames."""

    def fingerprint() -> str:
        for file in frames:
            if not file.is_file():
                raise WorldModelError(f"{name} lacks its frame {file}")
        return digest(*frames)

    return Clip(name, partial(pictures_of, frames), fingerprint)


def is_animated(path: Path) -> bool:
    """Whether an image has several pages of one size. One that cannot be opened is left to be named when it is read."""
    if path.suffix.lower() not in PAGED_SUFFIXES:
        return False
    try:
        with open_image(path) as image:
            if not getattr(image, "is_animated", False):
                return False
            first_size = image.size
            if image.format == "TIFF":  # Its second page may be a thumbnail.
                image.seek(1)
            return image.size == first_size
    except WorldModelError:
        return False


def animation_clip(path: Path, name: str) -> Clip:
    """The clip in an animated image. Pages that state no duration come at the model's rate."""
    with open_image(path) as image:
        durations = []
        for page in ImageSequence.Iterator(image):
            if page.format != "TIFF":
                page.load()  # WebP and AVIF give a page's duration only then.
            durations.append(page.info.get("duration", 0) / 1000 or 1 / MODEL_FPS)
        poster_pages = int(image.info.get("default_image", False))  # APNG's picture for viewers that cannot animate.
    durations = durations[poster_pages:]
    times = list(accumulate(durations[:-1], initial=0.0))

    def pages() -> Iterator[np.ndarray]:
        with open_image(path) as image:
            for index in range(len(times)):
                image.seek(poster_pages + index)
                yield page_values(image, path)

    def pictures() -> Iterator[Picture]:
        depth = cache(lambda: bit_depth(pages()))
        for values, time in zip(pages(), times, strict=True):
            yield Picture(partial(to_rgb, values, depth), time)

    fps = round(len(durations) / sum(durations), 6)
    return Clip(name, pictures, partial(digest, path), fps, stated_times=times.copy)


def image_clip(path: Path, name: str) -> Clip:
    """The clip in one image file: its pages, or its one frame."""
    return animation_clip(path, name) if is_animated(path) else files_clip([path], name)
