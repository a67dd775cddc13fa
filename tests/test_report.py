"""`amp-isaac report`, opened in a real browser."""

import base64
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, rows
from PIL import Image

browsing = pytest.importorskip("playwright.sync_api")

BROWSER = shutil.which("chromium")
MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>&amp;{{7*7}}"


@pytest.fixture
def page():
    """A browser tab that resolves no host name. `problems` has its errors and its requests."""
    with browsing.sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-gpu"]
        tab = playwright.chromium.launch(executable_path=BROWSER, args=flags).new_page()
        tab.problems = []
        for event in ("console", "pageerror"):
            tab.on(event, lambda problem: tab.problems.append(problem))
        tab.on("request", lambda r: r.url.endswith("/report.html") or tab.problems.append(r.url))
        yield tab


def orange_pixels(canvas):
    """The humanoid's right limbs."""
    png = base64.b64decode(canvas.evaluate("canvas => canvas.toDataURL()").split(",")[1])
    pixels = np.asarray(Image.open(io.BytesIO(png)), int)
    return pixels[..., 0] - pixels[..., 2] > 80


@pytest.mark.skipif(not BROWSER, reason="no chromium")
def test_it_plays_in_a_browser_and_markup_stays_text(cli, page):
    cli("record", "humanoid_walk", "-o", f"{MARKUP}.npz", "--loop")
    cli(*SMALL, f"motion={MARKUP}.npz", "initial_weights=humanoid_walk", "max_iterations=1")
    cli(*SMALL, "seed=7")
    diagnosis = {"features": [f"{MARKUP} angle: clip 1 rad, policy 2"], "cause": "A cause."}
    Path("runs/walk/diagnosis.json").write_text(json.dumps(diagnosis))
    cli("report", "runs/walk", f"runs/{MARKUP}", "-o", "report.html")
    shutil.move("runs", "gone")

    page.goto(Path("report.html").resolve().as_uri())
    assert page.title().startswith("2 runs")
    assert page.locator("section h2").all_inner_texts() == [MARKUP, "walk"]  # the better first
    text = page.inner_text("body")
    for shown in (f"Clip: {MARKUP}", f"{MARKUP} angle", f"{MARKUP}.npz", "A cause."):
        assert shown in text
    assert f"{rows('gone/walk')[-1]['eval/pose_error_m']:.3f}" in text
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 6
    assert min(widths) > 100

    player = page.locator(".player").first
    player.scroll_into_view_if_needed()
    browsing.expect(player.locator("input")).not_to_have_value("0")  # it plays by itself
    pictures = []
    for frame in ("5", "20"):
        player.locator("input").fill(frame)
        pictures.append([orange_pixels(canvas) for canvas in player.locator("canvas").all()])
    (clip, policy), (later_clip, later_policy) = pictures
    assert min((clip != later_clip).sum(), (policy != later_policy).sum()) > 2000
    assert (clip != policy).sum() < (clip != later_policy).sum()  # the two keep in step
    assert page.problems == []


def test_a_run_that_has_not_been_evaluated_has_curves(cli):
    cli(*SMALL)
    Path("runs/walk/nn/best.pth").unlink()
    with open("runs/walk/metrics.jsonl", "a") as log:
        log.write('{"iteration": 3, "sam')  # it is still being written
    for _ in range(2):  # a report replaces a report
        cli("report", "runs/walk", "-o", "report.html")
    page = Path("report.html").read_text()
    assert "not been evaluated" in page
    assert "reward/style against samples" in page


def test_mistakes(refusal):
    assert "gone: not a run's folder" in refusal("report", "gone", "-o", "report.html")
    assert "an .html file" in refusal("report", "gone", "-o", "report.pdf")
    Path("mine.html").write_text("mine")
    assert "--force" in refusal("report", "gone", "-o", "mine.html")
    assert [path.name for path in Path().iterdir()] == ["mine.html"]
