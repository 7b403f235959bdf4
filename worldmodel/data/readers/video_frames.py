"""Turning a video's decoded frames into what a player shows: upright 8-bit RGB of one size."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorTrc

from worldmodel.frames import stretch

HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG.
# HDR's reference white, 203 cd/m2, becomes white, so a scene has the colours that an ordinary camera would give it.
TO_STANDARD_RANGE = "out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric"


class FrameConverter:
    """Converts the frames of one stream. If the stream changes size, they are stretched to the size of `first`."""

    def __init__(self, first: av.VideoFrame) -> None:
        is_sideways = _display_matrix(first)[0, 0] == 0
        self._size = (first.height, first.width) if is_sideways else (first.width, first.height)
        self._tone_mappers: dict[tuple[int, int, str], av.filter.Graph] = {}

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        """A frame as upright uint8 RGB (H, W, 3)."""
        standard = self._tone_mapped(frame) if frame.color_trc in HDR_TRANSFERS else frame
        pixels = _upright(standard.to_ndarray(format="rgb24"), _display_matrix(frame))
        height, width = pixels.shape[:2]
        return pixels if (width, height) == self._size else stretch(pixels, *self._size)

    def _tone_mapped(self, frame: av.VideoFrame) -> av.VideoFrame:
        layout = (frame.width, frame.height, frame.format.name)
        if layout not in self._tone_mappers:
            self._tone_mappers[layout] = _tone_mapper(frame)
        graph = self._tone_mappers[layout]
        graph.vpush(frame)
        return graph.vpull()


def _tone_mapper(frame: av.VideoFrame) -> av.filter.Graph:
    """FFmpeg's filters from HDR frames like this one to standard RGB."""
    graph = av.filter.Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
    filters = graph.add("scale", TO_STANDARD_RANGE), graph.add("format", "rgb24")
    graph.link_nodes(source, *filters, graph.add("buffersink")).configure()
    return graph


def _display_matrix(frame: av.VideoFrame) -> np.ndarray:
    """The nearest quarter turn or mirroring M (2, 2) by which the stored pixel (x, y) is shown at (x, y) @ M."""
    stored = frame.side_data.get("DISPLAYMATRIX")
    if stored is None:
        return np.eye(2)
    matrix = np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2]
    is_sideways = abs(matrix[0, 1]) > abs(matrix[0, 0])
    kept = 1 - np.eye(2) if is_sideways else np.eye(2)
    return np.where(matrix < 0, -1, 1) * kept


def _upright(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    if matrix[0, 0] == 0:
        pixels = pixels.swapaxes(0, 1)
    x_direction, y_direction = matrix.sum(0).astype(int)
    return pixels[::y_direction, ::x_direction]
