import os
import shutil
import subprocess
import sys
import urllib.request
from collections import deque
from contextlib import closing
from dataclasses import replace

import imageio_ffmpeg
import numpy as np
import psutil
import pytest
import torch
from helpers import HEADING, make_env, sway_clip

from amp_isaac.env.direction.director import Direction, Director
from amp_isaac.viewing import live
from amp_isaac.viewing.controls import KEYS
from amp_isaac.viewing.steering import PUSH_SPEED, playing_controls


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


def test_a_viewer_offers_the_controls_that_work_and_shows_the_status(humanoid):
    clips = [replace(sway_clip(humanoid, name=name), style=name) for name in ("<calm>", "wild")]
    env = make_env(humanoid, clips, task=HEADING)
    env.styles.hold("<calm>")
    env.task.set_command(2, -90)
    with closing(live.open_viewer(env, is_playing=True)) as viewer:
        assert list(viewer.controls) == list(KEYS)
        assert viewer.controls["up"] == "faster"
        frame = live.current_frame(env)
        viewer.show(frame)
        assert "&lt;calm&gt;<br><b>Command:</b> 2.0 m/s toward 270 deg" in viewer._status.content
        assert viewer._ghost[min(viewer._ghost)].position == pytest.approx(frame.ghost.root_pos)
        for name in ("ghost", "pause", "push"):
            viewer.press(name)
        viewer.show(frame)
        assert all(handle.position[2] < -1000 for handle in viewer._ghost.values())
        assert viewer.paused and list(viewer.keys) == ["push"]
    assert list(playing_controls(make_env(humanoid))) == ["push", "reset"]


def test_the_ghost_goes_beside_the_character_at_the_commanded_speed(humanoid):
    clips = [sway_clip(humanoid, speed=speed, name=f"at {speed}") for speed in (-2, 1, 4)]
    env = make_env(humanoid, clips, task={"name": "velocity"})
    for forward, name in ((-1, "at -2"), (0.5, "at 1"), (3, "at 4")):
        env.task.set_command(forward)
        frame = live.current_frame(env)
        assert frame.status["Clip"] == name
        assert 1 < (frame.ghost.root_pos - frame.coordinates.root_pos).norm() < 1.5


def test_keys_push_the_character_and_reset_the_episode(humanoid):
    def shown(presses):
        class Pressing:
            paused, keys = False, deque()

            def show(self, frame):
                self.keys.extend(presses.get(len(frames), []))
                frames.append(frame.coordinates)
                return len(frames) < 4

        env, frames = make_env(humanoid), []
        director = Director(env, Direction(start=5))
        live.play(env, lambda _: torch.zeros(4, 28), Pressing(), 60, director)
        return frames

    calm, pushed = shown({}), shown({0: ["push"], 2: ["reset"]})
    assert (pushed[1].root_vel - calm[1].root_vel).norm() == pytest.approx(PUSH_SPEED, abs=0.2)
    assert torch.equal(pushed[3].pack(), pushed[0].pack())
    assert not torch.equal(calm[3].pack(), calm[0].pack())


def test_a_video_shows_the_ghost_on_request(cli, refusal):
    green = []
    for name, more in (("plain.mp4", []), ("ghost.mp4", ["--ghost"])):
        cli("record", "humanoid_walk", "-o", name, "--seconds", "0.03", *more)
        _, image = imageio_ffmpeg.read_frames(name)
        pixels = np.frombuffer(image, np.uint8).reshape(-1, 3).astype(int)
        green.append((pixels[:, 1] - pixels[:, [0, 2]].max(-1) > 25).mean())
    assert green[0] < 1e-4 and green[1] > 0.01
    assert "a video" in refusal("record", "humanoid_walk", "-o", "take.npz", "--ghost")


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
