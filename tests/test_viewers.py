import os
import shutil
import subprocess
import sys
import urllib.request
from collections import deque
from contextlib import closing

import psutil
import pytest
import torch
from helpers import HEADING, make_env

from amp_isaac.viewing import live


def test_with_no_display_the_viewer_is_a_page_on_loopback(humanoid):
    env = make_env(humanoid, task=HEADING)
    with closing(live.open_viewer(env)) as viewer:
        assert viewer.show(live.current_frame(env))
        listening = [c.laddr for c in psutil.Process().connections() if c.status == "LISTEN"]
        assert listening == [("127.0.0.1", viewer.port)]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{viewer.port}", timeout=30) as page:
            assert b"<html" in page.read()


def test_play_holds_still_while_paused_and_ends_when_closed(humanoid):
    class Scripted:
        def __init__(self):
            self.heights, self.paused, self.keys = [], False, deque()

        def show(self, frame):
            self.heights.append(float(frame.coordinates.root_pos[2]))
            self.paused = len(self.heights) == 2
            return len(self.heights) < 4

    viewer = Scripted()
    live.play(make_env(humanoid), lambda _: torch.zeros(4, 28), viewer, seconds=60)
    first, second, third, fourth = viewer.heights
    assert first != second == third != fourth


def test_play_and_training_say_where_to_watch(cli):
    assert "http://127.0.0.1:" in cli("play", "humanoid_walk", "--seconds", "0.2").err
    assert "http://127.0.0.1:" in cli("train", "num_envs=2", "max_iterations=1").err


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="no virtual display")
def test_with_a_display_play_opens_a_window():
    play = [sys.executable, "-m", "amp_isaac", "play", "humanoid_walk", "--seconds", "0.5"]
    result = subprocess.run(
        ["xvfb-run", "-a", *play], capture_output=True, text=True, env=os.environ
    )
    assert result.returncode == 0, result.stderr
    assert "http://" not in result.stderr
