"""What makes the Warp engine fast on a GPU, checked without one."""

import pytest
import torch
from helpers import HEADING, SyncCounter, make_engine, make_env
from torch.testing import assert_close

from amp_isaac.engines.contract.rig import at_rest

wp = pytest.importorskip("warp")
mujoco_warp = pytest.importorskip("amp_isaac.engines.mujoco_warp")


def test_the_counter_sees_syncs():
    x = torch.arange(4.0)
    with SyncCounter() as counter:
        bool(x.any()), x[x > 1], x[[0, 1]], x.nonzero()
    assert len(counter.syncs) == 4


def test_a_step_is_two_graph_launches_and_no_sync(humanoid, monkeypatch):
    env = make_env(humanoid, engine="mujoco_warp", task=HEADING, episode_seconds=0.1)
    actions, launches, launch = torch.zeros(4, 28, device=env.device), [], wp.capture_launch

    def forbidden(*args, **kwargs):
        raise AssertionError("the step left the device, or launched outside a graph")

    for owner, names in [
        (wp, ["launch", "synchronize", "synchronize_device", "synchronize_stream"]),
        (wp.array, ["numpy"]),
        (torch.Tensor, ["numpy", "tolist", "cpu"]),
    ]:
        for name in names:
            monkeypatch.setattr(owner, name, forbidden)
    monkeypatch.setattr(wp, "capture_launch", lambda *args: launches.append(launch(*args)))
    with SyncCounter() as counter:
        ended = [env.step(actions)[1].done for _ in range(4)]
    assert counter.syncs == []
    assert len(launches) == 8
    assert ended[2].all()  # so the restart was among what ran


def test_a_graph_is_launched_with_its_own_device_current(humanoid, monkeypatch):
    engine, events = make_engine(humanoid, "mujoco_warp"), []
    monkeypatch.setattr(wp.ScopedDevice, "__enter__", lambda scope: events.append(scope.device))
    monkeypatch.setattr(wp.ScopedDevice, "__exit__", lambda *_: events.append("left"))
    monkeypatch.setattr(wp, "capture_launch", lambda *_: events.append("launched"))
    engine.step(engine.state.coordinates.joint_pos)
    assert events == [wp.get_device(str(engine.settings.device)), "launched", "left"]


def test_state_shares_the_simulators_memory(humanoid):
    engine = make_engine(humanoid, "mujoco_warp")
    for tensor, array in [
        (engine.state.coordinates.joint_pos, engine._data.qpos),
        (engine.state.coordinates.joint_vel, engine._data.qvel),
        (engine.state.body_pos, engine._data.xpos),
        (engine.state.ground_force, engine._data.sensordata),
    ]:
        assert tensor.untyped_storage().data_ptr() == array.ptr


def test_it_matches_the_cpu_engine(humanoid):
    targets, results = 0.2 * torch.randn(10, 4, 28), []
    # The legs stay apart, as the engines find other contact points between two boxes.
    for side, outward in (("left", 0.2), ("right", -0.2)):
        targets[..., humanoid.joint_names.index(f"{side}_hip_x")] += outward
    for name in ("mujoco", "mujoco_warp"):
        engine = make_engine(humanoid, name)
        device = engine.settings.device
        start = at_rest(humanoid, 4, 0.9).map(lambda x, device=device: x.to(device))
        engine.set_state(torch.ones(4, dtype=torch.bool, device=device), start)
        for target in targets:
            engine.step(target.to(device))
        results.append((engine.state.body_pos.cpu(), engine.state.joint_torque.cpu()))
    assert_close(results[0][0], results[1][0], atol=1e-3, rtol=0)
    assert_close(results[0][1], results[1][1], atol=0.5, rtol=0)


def test_running_out_of_contact_space_is_reported(humanoid, monkeypatch):
    monkeypatch.setattr(mujoco_warp, "_ROWS_PER_CONTACT", 0)
    engine = make_engine(humanoid, "mujoco_warp")
    device, start = engine.settings.device, at_rest(humanoid, 4, 5)
    start.root_pos[2, 2] = 0.86
    engine.set_state(
        torch.ones(4, dtype=torch.bool, device=device), start.map(lambda x: x.to(device))
    )
    engine.step(torch.zeros(4, 28, device=device))
    assert engine.state.broken.tolist() == [False, False, True, False]


def test_every_kernel_of_a_step_compiles_for_cuda(humanoid, monkeypatch, tmp_path):
    """Ours and MuJoCo Warp's, for an H100. It needs no driver."""
    modules, launch = set(), wp.launch

    def noting(kernel, *args, **kwargs):
        modules.add(kernel.module)
        return launch(kernel, *args, **kwargs)

    monkeypatch.setattr(wp, "launch", noting)
    monkeypatch.setattr("warp._src.context.launch", noting)  # where tiled launches go
    make_engine(humanoid, "mujoco_warp")
    assert mujoco_warp.__name__ in {module.name for module in modules}
    for number, module in enumerate(modules):
        (ptx,) = wp.compile_aot_module(
            module, arch=90, module_dir=tmp_path / str(number), use_ptx=True
        )
        assert ".target sm_90" in ptx.read_text()


def test_a_short_training_runs(cli, clip_file, tmp_path):
    cli(
        "train",
        "--headless",
        "engine=mujoco_warp",
        f"motion={clip_file}",
        "num_envs=8",
        "max_iterations=2",
    )
    assert "name: mujoco_warp" in (tmp_path / "runs/sway/config.yaml").read_text()
    assert len((tmp_path / "runs/sway/metrics.jsonl").read_text().splitlines()) == 2
