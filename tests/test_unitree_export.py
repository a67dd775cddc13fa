"""`export --for unitree` and `--for mjlab`, read here with none of amp_isaac's own readers."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import yaml
from helpers import ROOT

import amp_isaac
from amp_isaac.deploy.sim2sim.running import read_export

LEGS = [
    "right_hind",
    "left_front",
    "right_front",
    "left_hind",
]  # This order is not its own inverse.
MOTORS = [f"{leg}_{joint}" for leg in LEGS for joint in ("hip_x", "hip_y", "knee")]
TINY = {
    "task": "velocity",
    "motion": "quadruped_gaits",
    "actor_inputs": "onboard",
    "num_envs": 2,
    "num_threads": 1,
    "max_iterations": 1,
    "train.hidden": [16],
}


def trained(folder, settings):
    """A barely trained dog that has an `sdk_order`, and other gains in one leg."""
    shutil.copy(ROOT / "assets/characters/quadruped.xml", folder)
    dog = yaml.safe_load((ROOT / "assets/characters/quadruped.yaml").read_text())
    stiffer = {"stiffness": 61, "damping": 1.5, "torque_limit": 30}
    dog["drives"] = {"right_hind_*": stiffer, **dog["drives"]}
    dog["sdk_order"] = [f"{leg}_*" for leg in LEGS]
    (folder / "dog.yaml").write_text(yaml.safe_dump(dog, sort_keys=False))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("amp_isaac.evaluation.metrics.EPISODES", 2)
        return Path(amp_isaac.train({**TINY, "character": "dog.yaml", **settings}).last).resolve()


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dog")
    return trained(folder, {"actor_history": 3, "control_hz": 50})


@pytest.fixture(scope="module")
def folder(policy, tmp_path_factory):
    return amp_isaac.export(policy, tmp_path_factory.mktemp("out") / "v0", controller="unitree")


def test_the_files_are_as_the_controller_needs_them(folder):
    written = sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
    assert written == ["exported/policy.onnx", "params/deploy.yaml"]
    session = onnxruntime.InferenceSession(folder / written[0])
    assert [(i.name, i.shape) for i in session.get_inputs()] == [("obs", [1, 3 * 45])]
    assert [(o.name, o.shape) for o in session.get_outputs()] == [("actions", [1, 12])]
    assert onnx.load(folder / written[0]).ir_version <= 10
    assert str(ROOT).encode() not in (folder / written[0]).read_bytes()

    text = (folder / written[1]).read_text()
    assert "&" not in text  # an anchor
    settings = yaml.safe_load(text)
    assert settings["step_dt"] == 0.02
    assert settings["joint_ids_map"] == [3, 4, 5, 6, 7, 8, 9, 10, 11, 0, 1, 2]
    assert settings["stiffness"] == [61] * 3 + [50] * 9
    assert settings["damping"] == [1.5] * 3 + [2] * 9
    assert settings["commands"]["base_velocity"]["ranges"] == {
        "lin_vel_x": [-1, 2],
        "lin_vel_y": [-0.3, 0.3],
        "ang_vel_z": [-1.57, 1.57],
        "heading": None,
    }
    for term in settings["observations"].values():
        assert list(term) == ["params", "clip", "scale", "history_length"]
        assert (term["clip"], term["history_length"]) == (None, 3)


def test_a_controller_that_knows_only_deploy_yaml_gives_the_policys_targets(folder, policy):
    settings = yaml.safe_load((folder / "params/deploy.yaml").read_text())
    network = onnxruntime.InferenceSession(folder / "exported/policy.onnx")
    torch_policy, random = amp_isaac.load_policy(policy), np.random.default_rng(0)
    motor_of, scaling = settings["joint_ids_map"], settings["actions"]["JointPositionAction"]
    by_name = [MOTORS.index(name) for name in torch_policy.joint_names]
    pose = np.array(settings["default_joint_pos"])
    action, targets, histories, frames, all_targets = np.zeros(12), pose, {}, [], []
    for _ in range(8):
        spin, gravity, command = random.normal(0, 0.3, (3, 3))
        angles, speeds = random.normal(0, 0.2, (2, 12))  # by motor
        angles[by_name] += pose
        now = {
            "base_ang_vel": spin,
            "projected_gravity": gravity,
            "velocity_commands": command,
            "joint_pos_rel": angles[motor_of] - pose,
            "joint_vel_rel": speeds[motor_of],
            "last_action": action,
        }
        for name, term in settings["observations"].items():
            value = now[name] * term["scale"]
            histories[name] = [*histories.get(name, [value] * term["history_length"])[1:], value]
        obs = np.concatenate([value for past in histories.values() for value in past])
        action = network.run(None, {"obs": obs[None].astype(np.float32)})[0][0]

        frame = np.concatenate([gravity, spin, angles[by_name], speeds[by_name], targets])
        frames = [*(frames or [frame] * 3)[1:], frame]
        targets = torch_policy(np.concatenate([*frames, command])).numpy()
        np.testing.assert_allclose(
            action * scaling["scale"] + scaling["offset"], targets, atol=2e-6
        )
        all_targets.append(targets)
    assert np.std(all_targets, 0).min() > 1e-4  # So the inputs did matter.


def test_the_file_for_mjlab_has_its_metadata_and_the_same_graph(folder, policy, cli):
    cli("export", policy, "--for", "mjlab", "-o", "dog.onnx")
    assert onnx.load("dog.onnx") == onnx.load(folder / "exported/policy.onnx")
    about = onnxruntime.InferenceSession("dog.onnx").get_modelmeta().custom_metadata_map
    action = yaml.safe_load((folder / "params/deploy.yaml").read_text())["actions"]
    for key, same in (("action_scale", "scale"), ("default_joint_pos", "offset")):
        assert list(map(float, about[key].split(","))) == action["JointPositionAction"][same]
    assert about["joint_names"].split(",") == amp_isaac.load_policy(policy).joint_names
    assert about["joint_stiffness"] == ",".join(["50.000"] * 9 + ["61.000"] * 3)
    terms = "base_ang_vel,projected_gravity,command,joint_pos,joint_vel,actions"
    assert about["observation_names"] == terms
    assert about["observation_history_lengths"] == "3,3,3,3,3,3"
    assert about["observation_terms_clip"].startswith("-inf;inf,")
    assert len(json.loads(about["joint_ranges"])) == 12
    assert (
        read_export(Path("dog.onnx")).stiffness.tolist() == read_export(folder).stiffness.tolist()
    )


def test_nothing_is_replaced_unasked(policy, refusal, cli):
    mine = Path("out/params/deploy.yaml")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    arguments = "export", policy, "--for", "unitree", "-o"
    assert "--force" in refusal(*arguments, "out")
    assert "a folder" in refusal(*arguments, "policy.onnx")
    assert "a folder" in refusal(*arguments, mine, "--force")
    assert mine.read_text() == "mine" and not Path("out/exported").exists()
    cli(*arguments, "out", "--force")
    assert mine.read_text().startswith("joint_ids_map")
    with pytest.raises(amp_isaac.UserError, match="unitree or mjlab"):
        amp_isaac.export(policy, "other", controller="boston")


def test_a_character_with_no_sdk_order_is_refused_until_it_gets_one(refusal, cli):
    arguments = "export", "quadruped_velocity", "--for", "unitree", "-o", "out"
    assert "no `sdk_order`" in refusal(*arguments)
    assert not Path("out").exists()
    shutil.copy(ROOT / "assets/characters/quadruped.xml", ".")
    said = (ROOT / "assets/characters/quadruped.yaml").read_text()
    Path("quadruped.yaml").write_text(f'{said}sdk_order: ["*"]\n')
    cli(*arguments, "character=quadruped.yaml")


def test_another_task_is_refused(refusal):
    assert "task=heading" in refusal("export", "humanoid_heading", "--for", "unitree", "-o", "out")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"actor_inputs": "full"}, "actor_inputs=full"),
        ({"observations.actor": ["contacts"]}, "contacts. Train without"),
        ({"character": "humanoid", "motion": "walk_or_zombie"}, "style"),
    ],
)
def test_inputs_that_the_controller_lacks_are_refused_by_name(settings, cause, tmp_path, refusal):
    policy = trained(tmp_path, settings)
    assert cause in refusal("export", policy, "--for", "unitree", "-o", "out")
    assert not Path("out").exists()
