"""Small clips, and writing and reading them as files."""

import io
from fractions import Fraction

import av
import numpy as np

from worldmodel import find_clips

RAMP = np.arange(0, 240, 20, dtype=np.uint8)[:, None, None, None] + np.zeros((12, 32, 48, 3), np.uint8)
NOISE = np.random.default_rng(0).integers(256, size=(12, 33, 21, 3), dtype=np.uint8)
GREY = NOISE[..., :1].repeat(3, -1)


def frames_of(path, **options):
    (clip,) = find_clips(path, **options)
    return np.stack(list(clip.frames()))


def shades(frames):
    """Which frames of RAMP these are."""
    return [round(frame.mean() / 20) for frame in frames]


def encode(frames, container, codec, rate=12, sound_seconds=0, milliseconds=None, **options):
    """The bytes of a video file."""
    file = io.BytesIO()
    file.name = f"clip.{container}"
    with av.open(file, "w", options=options) as output:
        stream = output.add_stream(codec, Fraction(rate))
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt = {"png": "rgb24", "ffv1": "bgr0", "mjpeg": "yuvj420p", "gif": "rgb8"}.get(codec, "yuv420p")
        if milliseconds is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        sound = output.add_stream("pcm_s16le", 8000, layout="mono") if sound_seconds else None
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            if milliseconds is not None:
                frame.pts, frame.time_base = int(milliseconds[index]), Fraction(1, 1000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_seconds), np.int16), layout="mono")
            silence.sample_rate, silence.pts = 8000, 0
            output.mux(sound.encode(silence))
    return file.getvalue()


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
