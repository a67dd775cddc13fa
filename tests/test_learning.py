"""Each learner teaches a motion, and not with a part disabled. test_verify.py has longer runs."""

import json
import math
from contextlib import closing
from pathlib import Path

import pytest
import torch
from helpers import experiment_of

from amp_isaac.character.model import load_character
from amp_isaac.evaluation.episodes import run_episodes
from amp_isaac.mocap.formats import native
from amp_isaac.motion.clip import Clip
from amp_isaac.run.building import make_environment
from amp_isaac.run.trainer import make_trainer

MODEL = """
<mujoco>
  <worldbody>
    <body name="base" pos="0 0 0.1">
      <freejoint/>
      <geom type="box" size="0.6 0.6 0.1" mass="40"/>
      <body name="rod" pos="0 0 0.2">
        <joint name="swing" axis="0 1 0" range="-10 85" armature="0.02"/>
        <geom type="capsule" fromto="0 0 0 0 0 0.5" size="0.02" mass="0.3"/>
        <body name="tip" pos="0 0 0.5"><geom size="0.03" mass="0.1"/></body>
      </body>
    </body>
  </worldbody>
</mujoco>
"""
CHARACTER = """
model: metronome.xml
roles: {foot: [base], hand: [tip]}
drives: {swing: {stiffness: 50, damping: 2, torque_limit: 30}}
"""
THRESHOLD = 0.025  # metres of pose error. A rod that stands still scores 0.062.
# The defaults suit dozens of joints. With one, the penalty flattens the discriminator, and the
# whole KL step falls on a single action.
ONE_JOINT = [
    "train.prior.gradient_penalty=[2,2]",
    "train.prior.learning_rate=1e-3",
    "train.target_kl=0.005",
    # Without the guide, only starts in the clip's states show the policy what a swing is like.
    "train.episode_seconds=0.5",
    "train.discount=0.8",
]


@pytest.fixture
def pose_error(cli):
    """Train the metronome with no training aid, and return its best evaluation's pose error."""
    Path("metronome.xml").write_text(MODEL)
    Path("metronome.yaml").write_text(CHARACTER)
    angle = 0.7 + 0.6 * torch.sin(torch.linspace(0, 2 * math.pi, 21))[:, None]
    root = torch.tensor([0, 0, 0.1, 1, 0, 0, 0]).expand(21, 7).split([3, 4], -1)
    native.write(
        Path("swing.npz"), Clip("swing", 30.0, True, *root, angle), load_character("metronome.yaml")
    )

    def train(*changes):
        settings = ["character=metronome.yaml", "motion=swing.npz", "num_envs=64", "num_threads=1"]
        plain = ["train=paper", "max_iterations=120", "train.eval_every=20", "seed=0", *ONE_JOINT]
        cli("train", "--headless", *settings, *plain, *changes)
        return json.loads(cli("eval", "runs/swing/nn/best.pth", "--json").out)["pose_error_m"]

    return train


def test_a_metronome_learns_to_swing_like_its_clip(pose_error):
    assert pose_error() < THRESHOLD


def test_it_does_not_when_the_discriminator_cannot_learn(pose_error):
    assert pose_error("train.prior.learning_rate=1e-30") > 2 * THRESHOLD


UPRIGHT = 0.7  # The guide alone reaches about 0.4.


def upright_share(*changes):
    """Train the humanoid's walk through a world model, and return how much of 5 s it stays up."""
    settings = ["learner=world_model", "max_iterations=220", "num_threads=1", "seed=0"]
    experiment = experiment_of(*settings, *changes)
    with make_trainer(experiment) as trainer:
        while trainer.iterations_left():
            trainer.iterate()
        with closing(make_environment(experiment, 16, seconds=5)) as env:
            return float(run_episodes(env, trainer.learner.policy()).upright_share.mean())


def test_the_humanoid_learns_its_balance_through_a_world_model():
    assert upright_share() > UPRIGHT


def test_it_does_not_when_the_world_model_cannot_learn():
    assert upright_share("train.world_model.learning_rate=1e-30") < UPRIGHT
