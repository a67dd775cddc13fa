"""CUDA graphs, with the graphs themselves imitated on the CPU."""

import pytest
import torch
from helpers import assert_identical, experiment_of, make_engine, needs_warp
from imitated_graphs import ENGINE_CALL, ImitatedGraphs, Launches, imitate_graphs

from amp_isaac.capture import Region, outside
from amp_isaac.config.names import builtin_rewards, builtin_tasks
from amp_isaac.engines import engine_class
from amp_isaac.learn.learners import learner_names
from amp_isaac.run.trainer import make_trainer

CPU = torch.device("cpu")
MOST_LAUNCHES = 500
TINY = [
    "num_envs=4",
    "num_threads=1",
    "train.hidden=[16]",
    "train.overlap=false",
    "train.prior.batch_size=16",
    "train.prior.replay_size=400",
    "train.world_model.hidden=[16]",
    "train.world_model.batch_size=8",
    "train.world_model.starts=4",
    "train.world_model.imagined_steps=3",
]
EVERYTHING = [
    "task=velocity",
    "control_hz=50",
    "randomisation=robot",
    "randomisation.worlds=8",  # one new draw, after which collecting is recorded again
    "actor_inputs=onboard",
    "actor_history=2",
    "empty_styles=[rest]",
    "train.follow_weight=[0.8,0.2]",
    *(f"rewards.{name}=-1e-6" for name in builtin_rewards()),
]


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    imitate_graphs(monkeypatch)
    monkeypatch.setattr("amp_isaac.learn.learners.world_model._WARM_UP", 1)


def results(function, calls=6, **options):
    region = Region("It", function, CPU, **options)
    return [region(torch.full((3,), float(call))).tolist() for call in range(calls)], region


def test_a_replay_follows_its_arguments_its_state_and_its_generators():
    def run(is_allowed):
        torch.manual_seed(0)
        total, generator = torch.zeros(3), torch.Generator().manual_seed(1)
        return results(
            lambda x: total.add_(x) + torch.rand(3) + torch.rand(3, generator=generator),
            is_allowed=is_allowed,
        )

    (replayed, region), (eager, _) = run(True), run(False)
    assert replayed == eager
    assert region.replays == 3


def test_attributes_that_are_assigned_anew_are_carried_even_if_others_assign_them():
    class Owner:
        def __init__(self):
            self.now, self.before = torch.zeros(3), torch.zeros(3)

        def advance(self, x):
            oldest, self.before, self.now = self.before, self.now, self.now + x
            return oldest

    owner = Owner()
    found, region = results(owner.advance, owners=[owner])
    assert [row[0] for row in found] == [0, 0, 0, 1, 3, 6]
    owner.before = torch.full((3,), -7.0)
    assert region(torch.zeros(3)).tolist() == [-7] * 3
    assert region.replays == 4


def test_a_call_outside_is_made_once_in_each_call_and_in_its_place():
    seen, shared = [], torch.zeros(3)

    def host(x):
        seen.append(float(x[0]))
        shared.copy_(x + len(seen))

    def function(x):
        before = shared.clone()
        outside(host, 2 * x, writes=[shared])
        return shared - before

    found, region = results(function)
    assert seen == [0, 2, 4, 6, 8, 10]
    assert [row[0] for row in found] == [1, 3, 3, 3, 3, 3]
    assert region.replays == 3


def test_another_variant_is_recorded_anew():
    factor = [2]
    _, region = results(lambda x: factor[0] * x, variant=factor.copy)
    factor[0] = 3
    assert [float(region(torch.ones(3))[0]) for _ in range(5)] == [3] * 5
    assert region.replays == 5


def counting(calls):
    return lambda x: calls.append(0) or x * len(calls)


def rebinding(held):
    return lambda x: held.update(total=held.get("total", x) + x) or held["total"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: counting([]), "aten.mul.Tensor is not the same each time"),
        (lambda: rebinding({}), "another tensor each time"),
        (lambda: lambda x: x if x.sum() > -1 else -x, "waits for the device"),
        (lambda: lambda x: x[x > -1], "waits for the device"),
        (lambda: lambda x: x + torch.tensor([1.0, 2, 3]), "waits for the device"),
        (lambda: lambda x: x.to("meta").new_ones(3, device="cpu"), "a tensor on meta"),
    ],
)
def test_what_a_graph_would_get_wrong_stays_eager_and_says_why(caplog, make, cause):
    found, region = results(make())
    assert found == results(make(), is_allowed=False)[0]
    assert region.replays == 0
    (message,) = caplog.messages
    assert message.startswith("It runs without CUDA graphs")
    assert cause in message


def refuse(launch):
    raise RuntimeError("CUDA error: operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    ("capture", "cause"),
    [(refuse, "not permitted"), (lambda launch: lambda: launch() or launch(), "another result")],
)
def test_a_capture_that_fails_or_differs_does_no_harm(caplog, monkeypatch, capture, cause):
    monkeypatch.setattr(ImitatedGraphs, "capture", staticmethod(capture))
    total = torch.zeros(3)
    found, _ = results(total.add_)
    assert [row[0] for row in found] == [0, 1, 3, 6, 10, 15]
    assert cause in caplog.text


@pytest.mark.parametrize("learner", learner_names())
@pytest.mark.parametrize(
    "settings", [*([f"task={task}"] for task in builtin_tasks()), EVERYTHING], ids=lambda s: s[0]
)
def test_an_iteration_makes_few_launches(caplog, monkeypatch, learner, settings):
    for name in ("step", "set_state"):
        counted = Launches.counting_as(ENGINE_CALL, getattr(engine_class("mujoco"), name))
        monkeypatch.setattr(engine_class("mujoco"), name, counted)
    with make_trainer(experiment_of(*TINY, *settings, f"learner={learner}")) as trainer:
        for _ in range(4):
            trainer.iterate()
        before = [region.replays for region in trainer.parts.regions]
        with Launches():
            trainer.iterate()
    assert [record.message for record in caplog.records if "graphs" in record.message] == []
    regions = zip(trainer.parts.regions, before)
    eager = [region.name for region, replays in regions if region.replays == replays]
    assert eager == (
        [] if trainer.config.style_weight else ["The discriminator's update"]
    )  # unused
    assert 50 < Launches.count <= MOST_LAUNCHES


@needs_warp
def test_warp_makes_no_more_launches_in_a_call_than_are_counted(humanoid, monkeypatch):
    engine = make_engine(humanoid, "mujoco_warp")
    monkeypatch.setattr(engine, "_replay", Launches.counting_as(1, engine._replay))
    state, mask = engine.state, torch.ones_like(engine.state.broken)
    with Launches():
        engine.set_state(mask, state.coordinates, state.props)
    assert Launches.count <= ENGINE_CALL
    with Launches():
        engine.step(state.coordinates.joint_pos)
    assert Launches.count <= ENGINE_CALL


@pytest.mark.parametrize("learner", learner_names())
@pytest.mark.parametrize("settings", [EVERYTHING, ["task=strike", "train.overlap=true"]])
def test_replays_train_exactly_as_eager_calls_do_while_schedules_move(learner, settings):
    def run(*more):
        experiment = experiment_of(*TINY, *settings, f"learner={learner}", *more)
        with make_trainer(experiment) as trainer:
            figures = []
            for progress in (0, 0.02, 0.04, 0.06, 0.1, 0.2, 0.75, 0.8, 0.85, 0.9, 0.95):
                trainer.progress = progress
                figures.append({**trainer.iterate(), "samples_per_second": 0})
            state = vars(trainer.checkpoint([trainer.rank_state()], None).training)
            return [figures, state], [region.replays for region in trainer.parts.regions]

    (replayed, replays), (eager, none) = run(), run("train.cuda_graphs=false")
    assert min(replays) >= 3
    assert not any(none)
    assert_identical(replayed, eager)


@pytest.mark.isaac_gym
@pytest.mark.parametrize("learner", learner_names())
def test_every_part_is_replayed_on_isaac_gym_and_its_torch(few_episodes, learner):
    settings = ["engine=isaac_gym", "task=heading", "randomisation=robot", f"learner={learner}"]
    with make_trainer(experiment_of(*TINY, *settings)) as trainer:
        for _ in range(5):
            trainer.iterate()
    assert all(region.replays for region in trainer.parts.regions)


def weight(step):
    return step.action.square().sum(-1)


@pytest.mark.parametrize(("setting", "is_replayed"), [("null", False), ("true", True)])
def test_a_users_own_code_is_replayed_only_if_they_ask(setting, is_replayed):
    own = ["rewards.test_capture.weight=-1", f"train.cuda_graphs={setting}", "learner=world_model"]
    with make_trainer(experiment_of(*TINY, *own)) as trainer:
        for _ in range(5):
            trainer.iterate()
    eager = {region.name for region in trainer.parts.regions if not region.replays}
    assert eager == (set() if is_replayed else {"Collecting", "Imagining"})
