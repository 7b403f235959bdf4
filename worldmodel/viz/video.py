"""Writing MP4 and GIF files."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from worldmodel.files import atomic


def write_video(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """Frames (H, W, 3) with even sides, as a GIF or as H.264, by the path's suffix."""
    with atomic(path) as partial:
        if path.suffix == ".gif":
            first, *rest = (Image.fromarray(frame).quantize(255) for frame in frames)
            first.save(partial, save_all=True, append_images=rest, duration=int(1000 / fps), loop=0)
            return
        with av.open(str(partial.absolute()), "w", options={"movflags": "faststart"}) as container:
            stream = container.add_stream(
                "libx264", Fraction(fps).limit_denominator(1001), options={"crf": "20", "preset": "veryfast"}
            )
            for index, frame in enumerate(frames):
                if index == 0:
                    stream.height, stream.width = frame.shape[:2]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            container.mux(stream.encode())
