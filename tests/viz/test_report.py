"""Each command's `report.html`, as a browser shows it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest

from worldmodel.cli import main

LINES = {
    "plan": "--video <b>&clip.npy",
    "track": "<b>&clip.npy",
    "control": "--env worldmodel/Arrange-v0 --steps 3",
    "eval": "--scene tabletop --episodes 1 --planner gradient",
}
# Appended to a copy of the page. It logs what the browser made of it, once the video has played a little.
PROBE = """<script>const v = document.querySelector("video");
const say = () => console.log("SEEN", v.error ? 0 : v.videoWidth, [...document.images].every(i => i.naturalWidth),
  performance.getEntriesByType("resource").length, document.querySelectorAll("b").length, "END");
v.addEventListener("timeupdate", say); v.addEventListener("error", say)</script>"""
QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


@pytest.fixture(scope="module")
def reports(tmp_path_factory, tabletop):
    folder = tmp_path_factory.mktemp("reports")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        np.save("<b>&clip.npy", tabletop.frames[:4, :201, :173])  # Odd sides, which H.264 does not take.
        assert not any(main(f"{command} {rest} --out {command}".split()) for command, rest in LINES.items())
    return folder


@pytest.mark.parametrize("command", LINES)
def test_a_report_has_its_figures_and_a_video_in_the_format_that_browsers_play(reports, command):
    page = (reports / command / "report.html").read_text()
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]{5})', page))
    assert {"plan": "error_after_px", "track": "objects", "control": "success", "eval": "fg_ari"}[command] in page
    with av.open(next((reports / command).glob("*.mp4"))) as video:
        assert (video.streams.video[0].codec_context.name, video.streams.video[0].format.name) == ("h264", "yuv420p")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("command", LINES)
def test_a_report_plays_in_chromium_with_no_other_file(reports, command, tmp_path):
    Path(page := tmp_path / "alone.html").write_text((reports / command / "report.html").read_text() + PROBE)
    flags = [*(f"--{flag}" for flag in QUIET.split()), "--host-resolver-rules=MAP * ~NOTFOUND", "--headless"]
    flags += [
        "--enable-logging=stderr",
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    with subprocess.Popen(
        ["timeout", "60", "chromium", *flags, page.as_uri()], stderr=subprocess.PIPE, text=True
    ) as browser:
        seen = next((found[1] for line in browser.stderr if (found := re.search("SEEN (.*) END", line))), "")
        browser.terminate()
    with av.open(next((reports / command).glob("*.mp4"))) as video:
        assert seen == f"{video.streams.video[0].width} true 0 0"
