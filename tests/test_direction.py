"""Directing a policy: styles, timelines of commands, and paths."""

import math
from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import HEADING, make_env, read_clip, sway_clip
from torch.testing import assert_close

import amp_isaac
from amp_isaac import rotations
from amp_isaac.character.model import load_character
from amp_isaac.env.direction.director import Direction, Director
from amp_isaac.env.direction.rows import read_rows
from amp_isaac.errors import UserError
from amp_isaac.tasks import Task
from amp_isaac.viewing import live


class Slide(Task):
    """A user's own task, which takes a command."""

    asked = None

    def reward(self, state):
        return self.context.zeros()

    def set_command(self, direction, height=0.8):
        self.asked = direction, height


def hold_still(observation):
    return torch.zeros(len(observation), 28)


@pytest.fixture(scope="module")
def env_of(humanoid):
    """Make an environment of a task, whose clips have two styles and face along y."""
    turn = rotations.from_yaw(torch.tensor(math.pi / 2))
    clip = sway_clip(humanoid)
    clip = replace(clip, root_quat=rotations.multiply(turn, clip.root_quat))
    clips = [replace(clip, name=name, style=name) for name in ("calm", "wild")]
    return lambda task: make_env(humanoid, clips, num_envs=1, task=task)


@pytest.mark.parametrize(
    "text",
    [
        "time,speed,style\n0,1.5,calm\n2.5,,wild\n",
        "\ufeffStyle;Time;Speed;;\r\ncalm;0;1,5;;\r\n;;;;\r\nwild;2,5\r\n",
        'The time of shot 3\n\n"time"\t"speed"\t"style"\n0\t1.5\t"calm"\n2.5\t\twild',
        "# time is in seconds\n0, 1.5, calm\n# faster\n2.5, , wild\n",
        "# time style speed\n0    calm  1.5e0\n2.5  wild\n",
    ],
)
def test_a_file_is_read_as_people_save_it(text):
    Path("shot.csv").write_bytes(text.encode())
    rows = read_rows("shot.csv", "commands", ["time", "speed"])
    assert [row.numbers for row in rows] == [{"time": 0, "speed": 1.5}, {"time": 2.5}]
    assert [row.style for row in rows] == ["calm", "wild"]


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("commands", "time,speed\n0,1\n\n3,2\n2,2", "line 5: times must rise, and 2 comes after 3"),
        ("commands", "time,speed\n1,1", "line 2: the first row's time must be 0"),
        ("commands", "time,speed\n0,1\n4000,1", "line 3: its time is 4000, past the limit"),
        ("commands", "time,speed\n0,1\n,2", "line 3: it has no time"),
        ("commands", "time,speed\n0,fast", "line 2: its speed is 'fast', not a number"),
        ("commands", "time,speed\n0,1\n#REF!,2", "line 3: its time is '#REF!'"),
        ("commands", "time,speed\n0,nan", "line 2: its speed is 'nan'"),
        ("commands", "time,speed\n0,1,5", "line 2: it has 3 values"),
        ("commands", "time,speed\n0,1\n1,9", "line 3: its speed is 9, .* trained on 1 to 5"),
        ("commands", "time,direction\n0,90", "line 2: it has no speed"),
        ("commands", "time,sped\n0,1", "line 1: 'sped' is none of time, speed, direction, style"),
        ("commands", "time,speed,speed\n0,1,2", "line 1: it names speed twice"),
        ("commands", "time,style\n0,calm\n1,odd", "line 3: its style is 'odd', .* calm, wild"),
        ("commands", "time\n0", "line 2: no row has a command or a style"),
        ("commands", "time,speed\n", "it has no rows"),
        ("path", "x,y\n1,1\n1,1", "line 3: a path needs two different points"),
        ("path", "x,y\n0,0\n1", "line 3: it has no y"),
        ("path", "x,y\n0,0\n5000,0\n5001,0", "line 3: .* Is it in metres"),
        ("path", "x,y\n1e9,0\n1e9,1", "line 2: it is past the limit"),
        ("path", "x,y,speed\n0,0,0.2\n1,1", "line 2: its speed is 0.2"),
    ],
)
def test_a_mistake_in_a_file_names_its_line(env_of, kind, text, message):
    Path("shot.csv").write_text(text)
    with pytest.raises(UserError, match=f"^shot.csv[,:] {message}"):
        Director(env_of(HEADING), Direction(**{kind: "shot.csv"}))


@pytest.mark.parametrize(
    ("task", "asked", "message"),
    [
        ("imitate", {"commands": [{"time": 0, "speed": 1}]}, r"commands\[0\]: .* takes no command"),
        ("imitate", {"path": [(0, 0), (1, 0)]}, "cannot follow a path: it takes no command"),
        ("strike", {"path": [(0, 0), (1, 0)]}, "cannot follow a path: it takes x, y, height"),
        ("location", {"path": [(0, 0), (1, 0, 2)]}, r"path\[1\]: it gives a speed"),
        ("velocity", {"path": [(0, 0, -0.5), (1, 0)]}, r"path\[0\]: .* a positive one"),
        ("heading", {"style": "odd"}, "--style=odd: .* calm, wild"),
        ("heading", {"commands": [0, 1]}, r"commands\[0\]: a row must be a dict or a list"),
        ("heading", {"commands": "absent.csv"}, "absent.csv: no such file"),
        ("heading", {"commands": [(0, 1)], "path": [(0, 0), (1, 0)]}, "not both"),
    ],
)
def test_what_a_policy_cannot_do_is_refused(env_of, task, asked, message):
    with pytest.raises(UserError, match=message):
        Director(env_of(task), Direction(**asked))


def test_the_policy_sees_each_row_in_the_step_that_it_is_written_for(env_of):
    rows = [(0, 2, 90), {"time": 0.067, "style": "calm"}, (0.1, 3)]
    director, seen = Director(env_of(HEADING), Direction(style="wild", commands=rows)), []
    for _ in range(2):
        director.reset()
        for _ in range(4):
            director.step(lambda x: seen.append(x[0, -5:]) or hold_still(x))
    wanted = [[0, 1, 2, 0, 1], [0, 1, 2, 0, 1], [0, 1, 2, 1, 0], [0, 1, 3, 1, 0]]
    assert_close(seen[0], torch.tensor(wanted[0]).float())
    assert_close(torch.stack(seen), torch.tensor(2 * wanted).float(), atol=0.15, rtol=0)


@pytest.mark.parametrize("task", ["location", "strike", "dribble"])
def test_a_target_stays_where_it_is_put(env_of, task):
    env, target = env_of(task), (3.0, -2.0, 1.3)[: 3 if task == "strike" else 2]
    Director(env, Direction(commands=[(0, *target)])).reset()
    for _ in range(310):
        env.task.advance(env.engine.state)
    assert env.task.target[0, : len(target)].tolist() == pytest.approx(target)


def test_a_users_task_takes_commands_and_paths_through_one_method(env_of):
    env = env_of(f"{__name__}.Slide")
    Director(env, Direction(commands=[{"time": 0, "direction": 30}])).reset()
    assert env.task.asked == (30, 0.8)
    Director(env, Direction(path=np.array([[1, 2], [1, 2], [-4, 7]]))).reset()
    root = env.engine.state.coordinates
    assert env.task.asked == pytest.approx((135, 0.8))
    assert root.root_pos[0, :2].tolist() == [1, 2]
    assert math.degrees(rotations.yaw(root.root_quat)) == pytest.approx(135)


def test_a_key_takes_over_from_a_timeline(env_of):
    class Pressing:
        paused, keys = False, deque(["up"])

        def show(self, frame):
            return True

    env = env_of(HEADING)
    director = Director(env, Direction(commands=[(0, 2), (0.1, 4)]))
    live.play(env, hold_still, Pressing(), 0.2, director)
    assert env.task.speed.tolist() == [2.5]


def test_a_shipped_policy_follows_a_timeline_to_its_end(cli, humanoid):
    Path("shot.csv").write_text("time,speed,direction\n0,1.5,0\n4,,90\n8,3,\n")
    cli("record", "humanoid_heading", "--commands", "shot.csv", "-o", "shot.npz")
    clip = read_clip("shot.npz", humanoid)
    assert clip.duration == 11
    velocities = clip.root_pos[::30, :2].diff(dim=0)[[3, 7, 10]]
    assert_close(velocities, torch.tensor([[1.5, 0], [0, 1.5], [0, 3]]), atol=0.5, rtol=0)


@pytest.mark.parametrize("policy", ["humanoid_heading", "humanoid_location", "quadruped_velocity"])
def test_a_shipped_policy_follows_a_path_that_ends_where_it_began(policy):
    angles = np.linspace(0, math.tau, 25)
    circle = 2 * np.stack([np.cos(angles), np.sin(angles)], -1)
    amp_isaac.record(policy, "lap.npz", {"randomisation": "none"}, path=circle)
    places = read_clip("lap.npz", load_character(policy.split("_")[0])).root_pos[:, :2]
    assert (places.norm(dim=-1) - 2).abs().mean() < 0.3
    assert places[:, 0].min() < -1.5
    assert (places[-1] - places[0]).norm() < 0.5


@pytest.mark.parametrize(("style", "clip"), [("normal", "walk"), ("zombie", "zombie")])
def test_a_style_is_kept_to_by_its_name(cli, humanoid, style, clip):
    cli("record", "humanoid_styles", "--style", style, "--seconds", "7.5", "-o", "take.npz")
    played, wanted = (read_clip(name, humanoid).joint_pos for name in ("take.npz", clip))
    assert torch.cdist(played, wanted).amin(-1).max() / math.sqrt(28) < math.radians(10)
