"""Training on a real GPU, with real CUDA graphs. All of it skips where torch finds none."""

from dataclasses import replace

import pytest
import torch
from helpers import experiment_of
from test_capture import EVERYTHING, TINY

from amp_isaac.config.names import builtin_tasks
from amp_isaac.engines.base import Engine
from amp_isaac.learn.learners import learner_names
from amp_isaac.run.trainer import make_trainer

mujoco = pytest.importorskip("amp_isaac.engines.mujoco")  # which Python 3.8 cannot run
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CASES = [*([f"task={task}"] for task in builtin_tasks()), EVERYTHING]
CASES.append(
    ["task=velocity", "standing_starts=0.5", "randomisation=robot", "randomisation.worlds=8"]
)


class MujocoBehindCudaTensors(Engine):
    """Puts the environment on the GPU, as a GPU's simulator does, without needing one installed."""

    devices = ("cuda",)
    default_num_envs = 4

    def __init__(self, scene, settings):
        super().__init__(scene, settings)
        self._inner = mujoco.MujocoEngine(scene, replace(settings, device=torch.device("cpu")))
        self.state = self._inner.state.map(lambda tensor: tensor.to(settings.device))

    def step(self, joint_targets):
        self._inner.step(joint_targets.cpu())
        self._upload()

    def set_state(self, mask, coordinates, props=None):
        props = None if props is None else props.cpu()
        self._inner.set_state(mask.cpu(), coordinates.map(torch.Tensor.cpu), props)
        self._upload()

    def bare_step(self):
        self._inner.bare_step()

    def close(self):
        self._inner.close()

    def _upload(self):
        for own, inner in zip(self.state.tensors(), self._inner.state.tensors()):
            own.copy_(inner)


@pytest.mark.parametrize("device", ["sim_device", "rl_device"])
@pytest.mark.parametrize("learner", learner_names())
@pytest.mark.parametrize("settings", CASES, ids=lambda settings: "+".join(settings[:2]))
def test_every_part_on_the_gpu_is_replayed(caplog, monkeypatch, device, learner, settings):
    monkeypatch.setattr("amp_isaac.learn.learners.world_model._WARM_UP", 1)
    if device == "sim_device":
        monkeypatch.setattr(mujoco, "ENGINE", MujocoBehindCudaTensors)
    chosen = ["engine=mujoco", f"{device}=cuda", f"learner={learner}", "train.overlap=true"]
    tiny = [setting for setting in TINY if "overlap" not in setting]
    with make_trainer(experiment_of(*tiny, *settings, *chosen)) as trainer:
        for _ in range(6):
            trainer.iterate()
    assert [record.message for record in caplog.records if "graphs" in record.message] == []
    idle = {region.name for region in trainer.parts.regions if not region.replays}
    on_cpu = {"Collecting"} if device == "rl_device" else set()
    unused = set() if trainer.config.style_weight else {"The discriminator's update"}
    assert idle == on_cpu | unused
    assert all(weights.isfinite().all() for weights in trainer.parts.actor.parameters())
