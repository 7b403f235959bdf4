"""LA-CATER's layouts, and scoring from a target's boxes."""

import cv2
import numpy as np
import pytest
from dataset_files import png, put

from worldmodel import find_clips
from worldmodel.data.clips import Boxes
from worldmodel.evaluation.boxes import as_target, pixels_of
from worldmodel.evaluation.occlusions import find_occlusions
from worldmodel.viz.video import write_video


def write_lacater_labels(split, boxes, hidden, contained=()):
    put(split / "labels" / "CATER_1_bb.json", {"small_gold_spl_metal_Spl_0": boxes})
    shown = [t for t in range(len(boxes)) if t not in hidden]
    lists = {"visibility_rate_gt_0": shown, "visibility_rate_gt_30": shown, "containment_annotations": contained}
    for name, frames in (lists | {"containment_with_move_annotations": []}).items():
        put(
            split / f"containment_and_occlusions/{name}.txt",
            f"other\t\nCATER_1\t{','.join(map(str, frames))}\n".encode(),
        )


@pytest.mark.parametrize("layout", ["videos", "frames"])
def test_lacater(tmp_path, layout):
    write_lacater_labels(split := tmp_path / "test_data", [[1, 2, 3, 4]] * 3, hidden=[1], contained=[1])
    if layout == "videos":
        (split / "videos").mkdir()
        writer = cv2.VideoWriter(
            split / "videos/CATER_1.avi", cv2.CAP_OPENCV_MJPEG, cv2.VideoWriter.fourcc(*"MJPG"), 24, (32, 16)
        )
        for shade in (0, 100, 200):
            writer.write(np.full((16, 32, 3), shade, np.uint8))
        writer.release()
    else:
        images = [{"video_id": 5, "frame_id": t + 1, "file_name": f"{name}.png"} for t, name in enumerate("cab")]
        put(
            tmp_path / "annotations/test_data.json",
            {"videos": [{"id": 5, "file_name": "CATER_1"}], "images": images[::-1]},
        )
        for t, image in enumerate(images):
            put(split / "frames" / image["file_name"], png(np.full((16, 32, 3), 100 * t, np.uint8)))
    (clip,) = find_clips(tmp_path)
    assert [frame.mean() for frame in clip.frames(steps_only=True)] == pytest.approx([0, 200], abs=3)
    assert [part.tolist() for part in clip.target()] == [[[1, 2, 3, 4]] * 3, [1, 0, 1], [1, 0, 1], [0, 1, 0], [0, 0, 0]]


def test_occlusions_are_found_from_boxes():
    frame = np.arange(20)
    visible, plain = (frame < 6) | (frame >= 14), (frame < 5) | (frame >= 16)
    boxes = np.column_stack([2 * frame, np.tile([10, 8, 8], (20, 1))])
    (found,) = find_occlusions(as_target(Boxes(boxes, visible, plain, ~visible, ~visible)))
    assert found == (0, 6, 14, 4, 16, 14, 2)


def test_a_box_stands_for_the_slot_that_fits_it_and_not_for_one_behind_it():
    masks = np.ones((30, 30), np.uint8)
    masks[12:17, 12:17] = 2
    assert np.array_equal(pixels_of(masks, np.array([10, 10, 18, 18])), masks == 2)


def test_lacater_is_scored_from_its_boxes(tmp_path, discs, run):
    frames = np.array([discs([(112, 112)])] * 40)
    for t, left in enumerate(np.interp(range(40), [0, 6, 16, 24, 34], [0, 0, 82, 82, 160]).astype(int)):
        frames[t, 82:142, left : left + 60] = (40, 70, 210)
    hidden = [t for t in range(40) if not (frames[t, ..., 0] == 210).any()]
    write_lacater_labels(tmp_path / "cater" / "test_data", [[98, 98, 28, 28]] * 40, hidden)
    write_video(tmp_path / "cater" / "test_data" / "videos" / "CATER_1.mp4", frames, 24)
    scores = run("eval --data cater")["scores"]["cater"]
    assert scores["scenes"]["occlusions"]["mean"] == scores["walker"]["same"]["mean"] == 1
