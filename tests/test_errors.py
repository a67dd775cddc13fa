"""A user's mistake ends in one line that names the cause, and leaves nothing behind."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import RunsCode

from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint
from amp_isaac.viewing import video

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("num_env=4", "'num_env' is not a setting. Did you mean num_envs?"),
        ("+num_env=4", "'num_env' is not a setting"),
        ("physics_hz=120", "Did you mean engine.physics_hz?"),
        ("train.prior.windw=3", "Did you mean train.prior.window"),
        ("task.max_speed=2", "'task.max_speed' is not a setting"),
        ("task=heading +task.top_speed=2", "Its settings: min_speed, max_speed"),
        ("task=heading task.min_speed=9", "task.min_speed=9.0: it must be 0 to 5.0"),
        ("task=heading task.min_speed=slow", "task.min_speed=slow: it must be a number"),
        ("task=haeding", "task=haeding: it must be one of dribble, heading, imitate"),
        ("task=no.Such", "No module named 'no'"),
        ("task=os.getcwd", "dotted path of a Task class"),
        ("engine=bullet", "engine=bullet: it must be auto, "),
        ("num_envs=0", "num_envs=0: it must be positive"),
        ("num_envs=many", "num_envs=many: it must be a whole number"),
        ("num_envs=1.5", "a whole number"),
        ("num_envs=3000000000", "at most 262,144"),
        ("num_threads=3000000000", "at most 1,024"),
        ("train.episode_seconds=1e30", "train.episode_seconds=1e+30: it must be positive, and at"),
        ("max_samples=.e5", "max_samples=.e5: it must be a whole number"),
        ("seed=1,2", "needs --multirun"),
        ("learner=sac", "learner=sac: it must be ppo"),
        ("control_hz=50 engine.physics_hz=120", "a multiple of 50"),
        ("rewards.action_rat=-1", "Did you mean rewards.action_rate"),
        ("rewards.action_rate=0.01", "negative, as this term is a penalty"),
        ("rewards.stand_still=-1", "needs a task with a command"),
        ("rewards.no.such=1", "No module named 'no'"),
        ("observations.critic=[feet]", "a list of features, onboard_sensors"),
        ("num_envs=[", "cannot read"),
        ("num_envs", "key=value"),
        ("--haedless", "'--haedless'"),
        ("task_weight=-1", "zero or more"),
        ("style_weight=0", "no reward"),
        ("engine.physics_hz=100", "a multiple of 30"),
        ("train.minibatches=5", "a divisor of train.horizon (8)"),
        ("train.prior.objective=gail", "least_squares or cross_entropy"),
        ("ground_bodies=[left_paw]", "no body 'left_paw'"),
        ("character=dog", "one of: humanoid"),
        ("motion=gone.npz", "gone.npz: no such file"),
        ("motion=.", "the folder has no"),
        ("motion=takes/*.bvh", "no file has this name or matches it"),
        ("experiment=../elsewhere", "within runs/"),
        ("sim_device=gpu", "auto, cpu, cuda or cuda:<number>"),
        ("test=True", "needs checkpoint="),
        ("checkpoint=gone.pth", "gone.pth: no such checkpoint"),
        ("checkpoint=humanoid_walk", "no training state"),
        ("checkpoint=humanoid_walk initial_weights=humanoid_walk", "without checkpoint="),
        ("initial_weights=humanoid_walk train.hidden=[8]", "do not fit"),
        ("multi_gpu=True", "torchrun --nproc_per_node"),
        ("-m seed=1,2 train.discount=0.9,2", "train.discount=2.0: it must be below 1"),
        ("-m seed=range(1000000)", "at most 1000"),
        ("-m motion=a(1).txt", "Quote a path"),
        pytest.param("sim_device=cuda:0", "sim_device=cuda:0: no such GPU", marks=no_gpu),
        pytest.param("rl_device=cuda", "rl_device=cuda: no such GPU", marks=no_gpu),
    ],
)
def test_a_wrong_setting(refusal, arguments, message):
    assert message in refusal("train", "--headless", "max_iterations=1", *arguments.split())
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("text", "is_out_of_memory"),
    [
        ("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes", True),
        ("CUDA out of memory. Tried to allocate 2.00 GiB", True),
        ("CUDA error: an illegal memory access was encountered", False),
        ("more than one element of the tensor refers to a single memory location", False),
    ],
)
def test_only_a_failed_allocation_is_called_out_of_memory(
    refusal, monkeypatch, text, is_out_of_memory
):
    def fail(*_):
        raise RuntimeError(text)

    monkeypatch.setattr("amp_isaac.api.train", fail)
    if is_out_of_memory:
        assert "lower num_envs" in refusal("train")
    else:
        with pytest.raises(RuntimeError, match="memory"):
            refusal("train")


def test_warp_without_its_extra(refusal, monkeypatch):
    monkeypatch.delitem(sys.modules, "amp_isaac.engines.mujoco_warp", raising=False)
    monkeypatch.setitem(sys.modules, "mujoco_warp", None)
    assert "[gpu] extra" in refusal("train", "--headless", "engine=mujoco_warp")


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:-100], flip_a_bit])
def test_a_damaged_checkpoint(refusal, damage):
    Path("bad.pth").write_bytes(damage(find_checkpoint("humanoid_walk").read_bytes()))
    assert "bad.pth: the file is truncated, damaged" in refusal("eval", "bad.pth", "--json")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "other"}, "not an amp_isaac checkpoint"),
        ({"version": 4}, "format version is 4"),
        ({"clips": [{}]}, "damaged"),
        ({"actor": {"weight": torch.tensor(torch.nan)}}, "not finite"),
        ({"actor": {}}, "damaged"),
        ({"clips": []}, "damaged"),
        ({"inputs": {"actor": [], "privileged": {}, "way": []}}, "damaged"),
        ({"evaluation": {"metrics": {}, "episode": {}}}, "damaged"),
        ({"version": torch.ones(2)}, "format version is"),
        ({"version": 1}, "damaged"),
        ({"settings": {"hydra.run.dir": "/"}}, "settings are damaged"),
        ({"samples": RunsCode("ran")}, "could run code"),
    ],
)
def test_a_checkpoint_with_wrong_contents(refusal, changes, message):
    load_checkpoint(find_checkpoint("humanoid_walk")).save(Path("bad.pth"))
    data = torch.load("bad.pth", weights_only=True)
    torch.save({**data, **changes}, "bad.pth")
    assert message in refusal("eval", "bad.pth")
    assert not Path("ran").exists()


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_formats_that_weights_only_has_not_always_covered(refusal):
    torch.jit.save(torch.jit.script(torch.nn.Identity()), "script.pth")
    assert "could run code" in refusal("eval", "script.pth")
    torch.save({}, "old.pth", _use_new_zipfile_serialization=False)
    with open("old.pth", "ab") as file:
        file.write(find_checkpoint("humanoid_walk").read_bytes())
    assert "could run code" in refusal("eval", "old.pth")


def test_a_video_that_ffmpeg_fails_to_write_is_an_error(refusal, monkeypatch):
    monkeypatch.setitem(video.ENCODINGS, ".mp4", ["-c:v", "missing"])
    assert "ffmpeg failed" in refusal("record", "humanoid_walk", "-o", "a.mp4", "--seconds", "0.1")
    assert list(Path().iterdir()) == []


def test_a_policy_on_a_task_it_cannot_see(refusal):
    assert "do not fit" in refusal("eval", "humanoid_walk", "task=heading")


def test_a_failed_save_keeps_the_old_checkpoint(monkeypatch):
    checkpoint, path = load_checkpoint(find_checkpoint("humanoid_walk")), Path("last.pth")
    checkpoint.save(path)

    def fill_the_disk(self, content):
        with self.open("wb") as file:
            file.write(content[:1000])
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        replace(checkpoint, samples=1).save(path)
    assert load_checkpoint(path).samples == checkpoint.samples
    assert list(Path().iterdir()) == [path]


def test_record_keeps_an_existing_file(refusal):
    Path("take.npz").write_text("mine")
    assert "--force" in refusal("record", "humanoid_walk", "-o", "take.npz")
    assert ".mp4 or .gif or .npz" in refusal("record", "humanoid_walk", "-o", "take.avi")
    assert Path("take.npz").read_text() == "mine"


def test_a_real_process_exits_with_a_status_and_no_traceback():
    command = [sys.executable, "-m", "amp_isaac", "train", "--headless", "motoin=x"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert (
        result.stderr
        == "error: 'motoin' is not a setting. Did you mean motion or motion_mapping?\n"
    )
