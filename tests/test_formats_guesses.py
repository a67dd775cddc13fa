"""What a robot's file leaves unsaid: its frame rate, units, joint order and whether it loops."""

import json
import logging
import math
import pickle
import re
import tracemalloc
from dataclasses import replace

import joblib
import numpy as np
import pytest
import torch
from helpers import read_clip, sway_clip
from motion_files import asap_clip, csv_rows, write, write_beyond_mimic, write_tienkung
from test_formats import ROOT_COLUMNS, assert_same_motion, rewrite, table, turned

from amp_isaac.character.model import Character, load_character
from amp_isaac.errors import ClipError
from amp_isaac.mocap.formats import containers
from amp_isaac.motion.clip import Clip

# The humanoid's joints by their depth in its tree, as Isaac Lab lists them.
BREADTH_FIRST = [0, 14, 21, 1, 15, 22, 2, 16, 23, 3, 6, 10, 17, 24, 4, 7, 11, 18, 25, 5, 8, 12]
BREADTH_FIRST += [19, 26, 9, 13, 20, 27]
LEGS_SWAPPED = [*range(14), *range(21, 28), *range(14, 21)]


@pytest.fixture(scope="module")
def walk(humanoid):
    """The bundled walk at any times, or for `seconds` at `fps`."""
    cycle = read_clip("walk", humanoid)

    def sampled(fps=30.0, seconds=2.0, times=None):
        times = np.arange(round(seconds * fps) + 1) / fps if times is None else times
        c = cycle.sample(torch.tensor(times))
        return Clip("walk", fps, False, c.root_pos, c.root_quat, c.joint_pos)

    return sampled


@pytest.fixture(scope="module")
def robot(humanoid):
    """The humanoid with one wrist, which gives it the 29 joints of Unitree's G1."""
    wrist = '<joint name="left_wrist" axis="0 0 1" range="-1 1"/>'
    mjcf = re.sub(r'(<body name="left_hand"[^>]*>)', rf"\1{wrist}", humanoid.source.mjcf)
    drives = {
        **humanoid.source.drives,
        "left_wrist": {"stiffness": 9, "damping": 1, "torque_limit": 9},
    }
    return Character(replace(humanoid.source, mjcf=mjcf, drives=drives))


def with_wrist(clip):
    return replace(clip, joint_pos=torch.tensor(np.insert(clip.joint_pos.numpy(), 14, 0, 1)))


def save(text, name="take.csv"):
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)
    return name


def test_a_table_with_no_rate_is_refused_until_it_has_one(humanoid, walk):
    path = save(table(csv_rows(walk(60.0))))
    with pytest.raises(ClipError, match=r"does not state its frame rate.*Set `fps`"):
        read_clip(path, humanoid)
    assert_same_motion(read_clip(path, humanoid, mapping=save("fps: 60", "map.yaml")), walk(60.0))


def test_lafan1s_layout_settles_the_rate_and_the_run_says_so(robot, walk, caplog):
    clip = with_wrist(walk(seconds=40))
    with caplog.at_level(logging.INFO):
        assert_same_motion(read_clip(save(table(csv_rows(clip))), robot), clip)
    assert "30 frames a second, since it is laid out as Unitree's LAFAN1" in caplog.text
    with pytest.raises(ClipError, match="does not state its frame rate"):
        read_clip(save(table(csv_rows(clip.cut(slice(60)), order=range(4)))), robot)


@pytest.mark.parametrize("fps", [10.0, 100.0, 120.0])
def test_steps_speak_against_lafan1s_rate(robot, walk, fps):
    with pytest.raises(ClipError, match=r"at 30 frames a second a leg would take .* Set `fps`"):
        read_clip(save(table(csv_rows(with_wrist(walk(fps, seconds=3))))), robot)


@pytest.mark.parametrize(("fps", "gravity"), [(30, None), (50, "3.5"), (60, "2.5")])
def test_a_flight_speaks_against_lafan1s_rate(robot, fps, gravity):
    time = np.arange(2 * fps) / fps
    rows = np.tile([0, 0, 0, 0, 0, 0, 1, *robot.standing.tolist()], (len(time), 1))
    rows[:, 2] = 0.9 + (0.4 - 9.81 / 2 * (time - 1) ** 2).clip(0)
    if gravity is None:
        assert read_clip(save(table(rows)), robot).fps == 30
        return
    with pytest.raises(ClipError, match=f"would fall at {gravity} m/s"):
        read_clip(save(table(rows)), robot)


def timed(name, times, clip, character):
    lines = [f"{time},{row}" for time, row in zip(times, table(csv_rows(clip)).split("\n"))]
    header = [",".join([name, *ROOT_COLUMNS, *character.joint_names])] if name else []
    return save("\n".join(header + lines))


@pytest.mark.parametrize(
    ("name", "fps", "stamp"),
    [
        ("", 120, lambda t: f"{1000 * t:.6f}"),
        ("", 50, lambda t: round(1000 * t)),
        ("", 120, lambda t: round(1000 * t)),
        ("", 60, lambda t: f"{1.7e9 + t:.6f}"),
        ("time_ms", 1000, lambda t: round(1000 * t)),
        ("Time [ms]", 2000, lambda t: f"{1000 * t:.1f}"),
        ("timestamp", 120, lambda t: f"{1.7e9 + t:.6f}"),
        ("timestamp", 50, lambda t: round(1.7e12 + 1e3 * t)),
        ("stamp", 50, lambda t: round(1e6 * t)),
        ("%time", 100, lambda t: 17 * 10**17 + round(1e9 * t)),
        ("sim_time", 120, lambda t: f"{5 + t:.6f}"),
        ("t", 120, lambda t: f"{t:.2f}"),
        ("step,elapsed", 60, lambda t: f"{round(240 * t)},{t:.6f}"),
        ("sec,nanosec", 50, lambda t: "{},{}".format(*divmod(17 * 10**17 + round(1e9 * t), 10**9))),
    ],
)
def test_a_time_column_gives_the_rate(humanoid, walk, name, fps, stamp):
    clip = walk(float(fps), seconds=1)
    path = timed(name, [stamp(frame / fps) for frame in range(fps + 1)], clip, humanoid)
    assert_same_motion(read_clip(path, humanoid), clip)


@pytest.mark.parametrize(("name", "step"), [("time", 1), ("frame", 10), ("", 1), ("", 2)])
def test_a_column_that_may_number_the_frames_gives_no_rate(humanoid, walk, name, step):
    with pytest.raises(ClipError, match="does not state its frame rate"):
        read_clip(timed(name, range(0, 61 * step, step), walk(), humanoid), humanoid)


def test_a_guess_of_milliseconds_is_checked(humanoid, walk):
    with pytest.raises(ClipError, match="look like milliseconds, but at 200 frames a second"):
        read_clip(timed("", range(0, 305, 5), walk(), humanoid), humanoid)


def test_rows_that_skip_are_resampled_and_a_long_gap_is_located(humanoid, walk):
    times = np.delete(np.arange(241), [*range(30, 90, 2), 150]) / 120
    clip = read_clip(timed("time", times, walk(times=times), humanoid), humanoid)
    even = walk(times=np.linspace(0, 2, len(times)))
    assert clip.duration == pytest.approx(2)
    assert (walk(times=times).root_pos - even.root_pos).abs().max() > 0.1
    assert (clip.root_pos - even.root_pos).abs().max() < 0.005
    assert (clip.joint_pos - even.joint_pos).abs().max() < 0.02
    for change, message in [(1, "jumps by 1.01 s at frame 100"), (-0.5, "not rise at frame 100")]:
        stamps = times + change * (np.arange(len(times)) >= 100)
        with pytest.raises(ClipError, match=message):
            read_clip(timed("time", stamps, walk(times=times), humanoid), humanoid)


@pytest.mark.parametrize("form", ["below", "above", "bracketed", "in the names"])
def test_stated_units_count_and_leave_the_names_their_say(humanoid, form):
    clip = sway_clip(humanoid)
    clip.joint_pos.mul_(0.3)  # so few degrees would pass for radians
    rows = csv_rows(clip) * ([100] * 3 + [1] * 4 + [180 / math.pi] * 28)
    rows = np.c_[np.arange(61) / 0.03, rows[:, :7], rows[:, :6:-1]]
    names = ["time", *ROOT_COLUMNS, *humanoid.joint_names[::-1]]
    units = ["ms", "cm", "cm", "cm", "-", "-", "-", "-", *["deg"] * 28]
    top = {
        "below": [names, units],
        "above": [units, names],
        "bracketed": [names, [f"[{unit}]" for unit in units]],
        "in the names": [[n if u == "-" else f"{n} ({u})" for n, u in zip(names, units)]],
    }[form]
    path = save("\n".join([*map(",".join, top), table(rows)]))
    assert_same_motion(read_clip(path, humanoid), clip)


@pytest.mark.parametrize("has_times", [False, True])
def test_a_table_past_the_length_limit_is_refused_unparsed(robot, has_times):
    row = ",".join(["0,0,1,0,0,0,1", *"0" * 29]) + "\n"
    count = 30_000 if has_times else 433_000
    save("".join(f"{frame / 2}," + row for frame in range(count)) if has_times else row * count)
    tracemalloc.start()
    try:
        with pytest.raises(ClipError, match="past the limit of 14400 s"):
            read_clip("take.csv", robot)
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["robot_csv", "gmr", "asap", "tienkung"])
@pytest.mark.parametrize("seed", range(2))
def test_joints_with_no_names_may_be_breadth_first(humanoid, walk, tmp_path, kind, seed):
    random = np.random.default_rng(seed)
    clip = turned(walk(seconds=1 + seed), random.uniform(0, 7))
    listed = replace(clip, joint_pos=clip.joint_pos[:, BREADTH_FIRST])
    assert_same_motion(read_clip(write(kind, tmp_path, humanoid, listed), humanoid), clip)


def test_a_table_with_no_rate_also_names_its_joint_order(humanoid, walk):
    rows = csv_rows(replace(walk(), joint_pos=walk().joint_pos[:, BREADTH_FIRST]))
    with pytest.raises(ClipError, match="joint order will be read as breadth-first"):
        read_clip(save(table(rows)), humanoid)


@pytest.mark.parametrize("seed", [None, *range(4)])
def test_joints_in_no_known_order_need_their_names(humanoid, walk, tmp_path, seed):
    order = LEGS_SWAPPED if seed is None else np.random.default_rng(seed).permutation(28)
    path = write("gmr", tmp_path, humanoid, replace(walk(), joint_pos=walk().joint_pos[:, order]))
    with pytest.raises(ClipError, match=r"joint order.*`columns`"):
        read_clip(path, humanoid)
    save(f"columns: {[humanoid.joint_names[joint] for joint in order]}", "map.yaml")
    assert_same_motion(read_clip(path, humanoid, mapping="map.yaml"), walk())


def test_a_quadruped_may_list_its_right_legs_first(tmp_path):
    quadruped = load_character("quadruped")
    clip = replace(read_clip("quadruped_fast_turn", quadruped), loop=False)
    order = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
    path = write("gmr", tmp_path, quadruped, replace(clip, joint_pos=clip.joint_pos[:, order]))
    assert_same_motion(read_clip(path, quadruped), clip)


def test_a_walk_on_a_treadmill_keeps_the_models_order(humanoid, walk, tmp_path):
    clip = walk()
    clip.root_pos[:, 0] = 0
    assert_same_motion(read_clip(write("gmr", tmp_path, humanoid, clip), humanoid), clip)


@pytest.mark.parametrize("columns", [slice(None), BREADTH_FIRST], ids=["mjlab", "Isaac Lab"])
@pytest.mark.parametrize("order", ["wxyz", "xyzw"])
def test_bodies_show_the_orders_of_beyondmimic(humanoid, tmp_path, columns, order):
    clip, path = turned(sway_clip(humanoid), 2), tmp_path / "take.npz"
    bodies = [0, *np.random.default_rng(0).permutation(range(1, 15))[:11]]
    write_beyond_mimic(path, humanoid, clip, columns, bodies, order)
    assert_same_motion(read_clip(path, humanoid), clip)
    rewrite(path, body_pos_w=lambda pos: 1.3 * pos)
    with pytest.raises(ClipError, match=r"every known joint order.*another robot's"):
        read_clip(path, humanoid)


def test_asaps_robot_may_lack_the_wrists(humanoid, robot, walk):
    clip, joints = with_wrist(walk()), [joint for joint in range(29) if joint != 14]
    joblib.dump({"walk": asap_clip(robot, clip, joints)}, "take.pkl")
    assert_same_motion(read_clip("take.pkl", robot), clip)
    joblib.dump({"walk": asap_clip(robot, clip, list(range(28)))}, "take.pkl")
    with pytest.raises(ClipError, match="it has 28 joints, and humanoid has 29"):
        read_clip("take.pkl", robot)


@pytest.mark.parametrize("fps", [30.0, 50.0, 60.0, 120.0])
def test_tienkungs_rounded_frame_duration_gives_the_rate(humanoid, walk, tmp_path, fps):
    assert read_clip(write("tienkung", tmp_path, humanoid, walk(fps)), humanoid).fps == fps


def test_tienkungs_features_are_no_clip(humanoid, walk):
    angles = walk().joint_pos.numpy()
    frames = np.c_[angles, 30 * np.gradient(angles, axis=0), np.ones((61, 12))]
    save(json.dumps({"FrameDuration": 0.033, "Frames": frames.tolist()}), "walk.txt")
    with pytest.raises(ClipError, match=r"motion_amp_expert.*motion_visualization"):
        read_clip("walk.txt", humanoid)


@pytest.mark.parametrize("kind", ["mimickit", "tienkung"])
@pytest.mark.parametrize("cycles", [1, 1.5])
def test_a_converters_loop_flag_holds_only_for_a_cycle(humanoid, walk, tmp_path, kind, cycles):
    clip = walk(seconds=cycles * read_clip("walk", humanoid).duration)
    path = write(kind, tmp_path, humanoid, clip)
    if kind == "tienkung":
        write_tienkung(path, humanoid, clip, "Wrap")
    else:
        path.write_bytes(pickle.dumps({**containers.load(path), "loop_mode": 1}))
    assert read_clip(path, humanoid).loop == (cycles == 1)
    assert read_clip(path, humanoid, loop=True).loop


def test_mimickit_reads_an_exponential_map_of_nans_as_no_rotation(humanoid, tmp_path):
    clip = sway_clip(humanoid)
    clip.joint_pos[:, 3:6] = 0
    path = write("mimickit", tmp_path, humanoid, clip)
    content = containers.load(path)
    frames = np.array(content["frames"])
    frames[:, 9:12] = math.nan
    path.write_bytes(pickle.dumps({**content, "frames": frames}))
    assert_same_motion(read_clip(path, humanoid), clip)
    frames[5, 12] = math.nan
    path.write_bytes(pickle.dumps({**content, "frames": frames}))
    with pytest.raises(ClipError, match="non-finite value in frame 5"):
        read_clip(path, humanoid)
