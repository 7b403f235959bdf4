"""The papers' datasets, on small copies written to their specifications, and on real files where those are at hand."""

import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import groupby

import numpy as np
import pytest
import webdataset
from dataset_files import png, put
from paths import SAMPLES
from PIL import Image
from tfrecord.writer import TFRecordWriter

from worldmodel import WorldModelError, find_clips

RNG = np.random.default_rng(0)
VIDEOS = RNG.integers(256, size=(4, 3, 20, 20, 3), dtype=np.uint8)
MASKS = RNG.integers(3, size=(4, 3, 5, 5), dtype=np.uint8).repeat(4, 2).repeat(4, 3)


def assert_holds(clips, videos=VIDEOS, masks=MASKS):
    clips = list(clips)
    assert np.array_equal([list(clip.frames()) for clip in clips], videos)
    assert np.array_equal([clip.truth(20) for clip in clips], masks)
    assert len({clip.key() for clip in clips}) == len(clips)


def write_movi(folder, videos=VIDEOS, masks=MASKS):
    """Two validation shards, and one for training."""
    folder.mkdir(parents=True)
    half = len(videos) // 2
    shards = {"validation": [range(half), range(half, len(videos))], "train": [[0]]}
    for split, groups in shards.items():
        for index, group in enumerate(groups):
            writer = TFRecordWriter(str(folder / f"movi_c-{split}.tfrecord-{index:05d}-of-{len(groups):05d}"))
            for clip in group:
                layers = {"video": videos[clip], "segmentations": masks[clip], "depth": masks[clip] * np.uint16(999)}
                fields = {name: ([png(image) for image in images], "byte") for name, images in layers.items()}
                fields["instances/category"] = [16, 0], "int"
                writer.write(
                    fields | {"forward_flow": ([65535] * 50, "int"), "instances/image_positions": ([0.5], "float")}
                )
            writer.close()
    splits = [{"name": name, "shardLengths": [str(len(group)) for group in groups]} for name, groups in shards.items()]
    put(folder / "dataset_info.json", {"splits": splits})
    return folder / "movi_c-validation.tfrecord-00001-of-00002"


def test_movi_shards(tmp_path):
    shard = write_movi(tmp_path / "movi_c" / "128x128" / "1.0.0")
    assert_holds(find_clips(tmp_path))
    assert_holds(find_clips(tmp_path / "movi_c", "train"), VIDEOS[:1], MASKS[:1])
    assert_holds(find_clips(shard), VIDEOS[2:], MASKS[2:])
    assert next(find_clips(shard)).labels(20).categories.tolist() == [-1, 16, 0]
    shard.unlink()
    with pytest.warns(UserWarning, match="only 1 of this split's 2 shards"):
        list(find_clips(tmp_path))


@pytest.mark.parametrize("damage", ["cut", "cut between records", "flipped"])
def test_a_damaged_shard_is_named(tmp_path, damage):
    content = (shard := write_movi(tmp_path / "movi")).read_bytes()
    first = 16 + int.from_bytes(content[:8], "little")
    flipped = content[:-99] + bytes([content[-99] ^ 1]) + content[-98:]
    shard.write_bytes({"cut": content[:-2], "cut between records": content[:first], "flipped": flipped}[damage])
    with pytest.raises(WorldModelError, match=shard.name):
        assert_holds(find_clips(tmp_path))


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """A server of our own that sends at most `limit` bytes per request, and logs what it is asked for."""
    write_movi(tmp_path / "served" / "movi_c" / "256x256" / "1.0.0")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * server.ranges
            server.asked.append((self.path.rpartition("/")[2], start))
            if len(server.asked) > server.answers or not (file := tmp_path / "served" / self.path[1:]).exists():
                return self.send_error(404)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(content := file.read_bytes()[start:])))
            self.end_headers()
            self.wfile.write(content[: server.limit])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.limit, server.answers, server.ranges = [], 3000, 99, True
        monkeypatch.setenv("WORLDMODEL_MOVI_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WORLDMODEL_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("ranges", [True, False])
def test_movi_by_name_resumes_and_fetches_only_what_is_read(bucket, ranges):
    bucket.answers = 3
    with pytest.raises(WorldModelError, match=r"cannot download .*00000-of-00002.*resume"):
        next(find_clips("movi_c"))
    bucket.asked, bucket.limit, bucket.answers, bucket.ranges = [], None, 99, ranges
    assert_holds([next(find_clips("movi_c"))], VIDEOS[:1], MASKS[:1])
    assert bucket.asked == [("movi_c-validation.tfrecord-00000-of-00002", 6000 * ranges)]
    assert_holds(find_clips("MOVi-C"))
    bucket.answers = 0
    assert_holds(find_clips("movi_c"))


@pytest.mark.parametrize("suffix", ["npy", "npy.gz"])
def test_webdataset_shards(tmp_path, suffix):
    with webdataset.TarWriter(str(path := tmp_path / "movi_c-validation-000000.tar")) as writer:
        for number, (video, masks) in enumerate(zip(VIDEOS, MASKS, strict=True), 8):
            arrays = {f"video.{suffix}": video, f"segmentations.{suffix}": masks[..., None]}
            writer.write({"__key__": str(number), "metadata.json": {}, **arrays})
    (tmp_path / "movi_c-train-000000.tar").touch()
    assert_holds(find_clips(tmp_path))
    with tarfile.open(path) as archive:
        boundary = archive.getmembers()[6].offset
    for length in (boundary + 1700, boundary):
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(WorldModelError, match=rf"{path.name} is damaged or cut short"):
            list(find_clips(tmp_path))


@pytest.mark.parametrize("has_background", [False, True])
def test_videosaurs_youtube_vis(tmp_path, has_background):
    with webdataset.TarWriter(str(tmp_path / "ytvis-validation-000000.tar")) as writer:
        for number, (video, masks) in enumerate(zip(VIDEOS, MASKS, strict=True)):
            layers = masks[..., None] == ([0, 1, 2] if has_background else [1, 2])
            writer.write({"__key__": str(number), "video.npy": video, "segmentations.npy": layers.astype(np.uint8)})
    assert_holds(find_clips(tmp_path))
    assert next(find_clips(tmp_path)).times() == pytest.approx([0, 1 / 6, 2 / 6])


def palette_png(path, mask):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(mask)
    image.putpalette([9, 9, 9, 0, 0, 0, 9, 9, 9, *range(253)] + [0] * 506)  # Its colours tell nothing.
    image.save(path)


LAYOUTS = {
    "kubric": ("{c}/rgba_{t:05d}.png", "{c}/segmentation_{t:05d}.png"),
    "slotdiffusion": ("validation/{c:08d}/{t:06d}.png", "validation/{c:08d}/{t:06d}_mask.png"),
    "movi-pytorch": ("validation/rgb/{c:05d}/{t:05d}.png", "validation/seg/{c:05d}/{t:05d}.png"),
    "davis": ("JPEGImages/480p/clip{c}/{t:05d}.png", "Annotations/480p/clip{c}/{t:05d}.png"),
    "steve": ("{c:08d}/{t:08d}_image.png", "{c:08d}/{t:08d}_mask_{k:02d}.png"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_frame_folders(tmp_path, layout):
    frame_name, mask_name = LAYOUTS[layout]
    for c, t in np.ndindex(4, 3):
        put(tmp_path / frame_name.format(c=c, t=t), png(VIDEOS[c, t]))
        if layout == "kubric":
            put(tmp_path / f"{c}/forward_flow_{t:05d}.png", png(VIDEOS[0, 0]))
        if layout == "steve":
            for k in range(2):
                put(tmp_path / mask_name.format(c=c, t=t, k=k), png((MASKS[c, t] == k + 1) * np.uint8(255)))
        else:
            palette_png(tmp_path / mask_name.format(c=c, t=t), MASKS[c, t])
    assert_holds(find_clips(tmp_path))


def test_frames_without_a_mask_are_not_scored(tmp_path):
    for t in range(3):
        put(tmp_path / "images" / f"{t}.png", png(VIDEOS[0, t]))
    assert next(find_clips(tmp_path)).truth(20) is None
    put(tmp_path / "masks" / "1.png", png((MASKS[0, 1] > 0) * np.uint8(255)))
    unlabelled = np.full((20, 20), -1)
    assert_holds(find_clips(tmp_path), VIDEOS[:1], [[unlabelled, MASKS[0, 1] > 0, unlabelled]])


def runs(mask):
    """Column by column, beginning with the background."""
    return [0] * int(mask[0, 0]) + [len(list(run)) for _, run in groupby(mask.T.ravel())]


def compressed(mask):
    counts, text = runs(mask), ""
    for index, count in enumerate(counts):
        value, more = count - (counts[index - 2] if index > 2 else 0), True
        while more:
            bits, value = value & 31, value >> 5
            more = value != (-1 if bits & 16 else 0)
            text += chr(48 + bits + 32 * more)
    return text


@pytest.mark.parametrize("form", ["text", "png"])
def test_kitti_mots(tmp_path, form):
    ids, lines = np.array([0, 1000, 10000], np.uint16)[MASKS[0]], ""
    for t in range(3):
        for place in ("training/image_02/0002", "training/image_02/0001", "testing/image_02/0002"):
            put(tmp_path / place / f"{t:06d}.png", png(VIDEOS[0, t]))
        if form == "png":
            put(tmp_path / f"instances/0002/{t:06d}.png", png(ids[t]))
        lines += "".join(f"{t} {n} {n // 1000} 20 20 {compressed(ids[t] == n)}\r\n" for n in (1000, 10000))
    if form == "text":
        put(tmp_path / "instances_txt/0002.txt", lines.encode("utf-8-sig"))
    assert_holds(find_clips(tmp_path), VIDEOS[:1], np.array([0, 1, -1])[MASKS[:1]])
    assert [(clip.name, clip.fps) for clip in find_clips(tmp_path, "train")] == [("training/image_02/0001", 10)]
    assert next(find_clips(tmp_path, "test")).truth(20) is None


@pytest.mark.parametrize(
    ("index", "images"),
    [("valid.json", "valid"), ("valid/instances.json", "valid"), ("annotations/ytvis_hq-val.json", "train")],
)
def test_youtube_vis(tmp_path, index, images):
    names, truth = [f"0a1b/{5 * t:05d}.png" for t in range(3)], np.zeros((3, 20, 20), int)
    for name, frame in zip([*names, "0a1b/00001.png"], [*VIDEOS[0], VIDEOS[1, 0]], strict=True):
        put(tmp_path / images / "JPEGImages" / name, png(frame))
    truth[0, 2:8, 4:15], truth[1], truth[2] = 1, MASKS[0, 1] == 1, 2 * (MASKS[0, 2] == 1)
    first = [[[4, 2, 15, 2, 15, 8, 4, 8]], {"size": [20, 20], "counts": runs(truth[1] > 0)}, None]
    second = [None, None, {"size": [20, 20], "counts": compressed(truth[2] > 0)}]
    tracks = [
        {"video_id": 7, "length": 1, "segmentations": shapes, "category_id": n}
        for n, shapes in ((9, first), (4, second))
    ]
    put(
        tmp_path / index, {"videos": [{"id": 7, "width": 20, "height": 20, "file_names": names}], "annotations": tracks}
    )
    assert_holds(find_clips(tmp_path), VIDEOS[:1], [truth])
    assert_holds(find_clips(tmp_path / index), VIDEOS[:1], [truth])
    assert next(find_clips(tmp_path)).labels(20).categories.tolist() == [-1, 9, 4]


def test_the_commands_take_movi_by_name(bucket, tmp_path, discs, run):
    shutil.rmtree(folder := tmp_path / "served" / "movi_c" / "256x256" / "1.0.0")
    videos = np.array([[discs([(40 + 5 * t, 60), (150, 170 - 9 * c), (170, 50)]) for t in range(4)] for c in range(4)])
    videos[1] = 190
    masks = np.select([videos[..., 0] == red for red in (210, 40)], [1, 2 + (videos[..., 1] == 70)]).astype(np.uint8)
    write_movi(folder, videos, masks)
    plans = run("plan --goal star --data movi_c --episodes 3")
    assert [row.get("objects") for row in plans["per_episode"]] == [3, None, 3]
    assert plans["error_after_px"] < 2.5
    scores = run("eval --data movi_c --planner gradient")["scores"]["movi_c"]["discovery"]["mbo"]
    assert scores["episodes"] == 3
    assert scores["mean"] > 70
    assert run("cache --data movi_c")["clips"] == 1
    assert len(run("track movi_c --clip *00001-of-00002/1")["slots"]) == 3


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the real files are not here")
def test_real_files():
    episodes = list(find_clips(SAMPLES / "octo_tfds"))
    assert len(episodes) == 25
    assert all(clip.read(56).std() > 10 for clip in episodes[:3])
    (sequence,) = find_clips(SAMPLES / "kitti_mots")
    assert [frame.shape for frame in sequence.frames()] == [(370, 1224, 3)] * 3
    assert sequence.truth(128).max() >= 5
    assert [len(list(clip.frames())) for clip in find_clips(SAMPLES / "cater")] == [301, 301]
    assert [len(clip.read(56)) for clip in find_clips(SAMPLES / "kubric")] == [24] * 9
