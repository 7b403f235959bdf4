"""Videos come out as a player shows them."""

import av
import numpy as np
import pytest
from clip_files import NOISE, frames_of


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize(("hflip", "vflip"), [(False, False), (True, False), (False, True)])
def test_a_video_is_turned_and_mirrored_by_its_display_matrix(tmp_path, turns, hflip, vflip):
    with av.open(tmp_path / "phone.mov", "w") as output:
        stream = output.add_stream("png", 12, width=21, height=33, pix_fmt="rgb24")
        stream.set_display_rotation(90 * turns, hflip=hflip, vflip=vflip)
        output.mux(stream.encode(av.VideoFrame.from_ndarray(NOISE[0], format="rgb24")) + stream.encode())
    shown = np.rot90(NOISE[0], turns)[:: -1 if vflip else 1, :: -1 if hflip else 1]
    assert np.array_equal(frames_of(tmp_path), [shown])


def pq(nits):
    power = (nits / 10000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(nits):
    luminance = nits @ [0.2627, 0.678, 0.0593] / 1000
    scene = nits / 1000 * luminance[:, None] ** (-1 / 6)
    logarithmic = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)


@pytest.mark.parametrize(("transfer", "curve"), [(16, pq), (18, hlg)])
def test_hdr_gives_the_colours_of_a_standard_copy(tmp_path, transfer, curve):
    """The copy is made by the formulas of ITU-R BT.2100, with white at 203 cd/m2."""
    colours = np.array([[30, 30, 30], [118, 118, 118], [235, 235, 235], [210, 40, 40], [40, 160, 60], [40, 70, 210]])
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
    signal = curve(203 * (colours / 255) ** 2.4 @ to_bt2020.T)
    stripes = (65535 * signal).round().astype(np.uint16)[None].repeat(16, 0).repeat(16, 1)
    frame = av.VideoFrame.from_ndarray(stripes, format="rgb48le")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace=9, dst_color_range=1)
    with av.open(tmp_path / "hdr.mkv", "w") as output:
        stream = output.add_stream("ffv1", 12, width=96, height=16, pix_fmt="yuv420p10le")
        for tagged in (stream.codec_context, frame):
            tagged.color_trc, tagged.color_primaries, tagged.colorspace, tagged.color_range = transfer, 9, 9, 1
        output.mux(stream.encode(frame) + stream.encode())
    assert np.abs(frames_of(tmp_path)[0, 8, 8::16] - colours).max() < 15
