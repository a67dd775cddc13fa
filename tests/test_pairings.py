"""Every character on every task and engine. New ones are picked up without being named."""

import functools
from contextlib import closing

import pytest
from helpers import ENGINES, config_of, make_env, skipping_robots

from amp_isaac import files
from amp_isaac.character.model import load_character
from amp_isaac.config.names import builtin_tasks
from amp_isaac.errors import ConfigError
from amp_isaac.mocap.load import load_clips

REFUSED = {("quadruped", "strike"): "no body with the role `hand`"}
REFUSED["trex", "strike"] = REFUSED["unitree_go2", "strike"] = REFUSED["quadruped", "strike"]
WALKS = {"unitree_go2": "quadruped_walk"}


@functools.lru_cache(None)
def settings_of(task):
    return config_of(f"task={task}").task


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("task", builtin_tasks())
@pytest.mark.parametrize("name", skipping_robots(files.bundled(files.CHARACTERS, ".yaml")))
def test_a_pairing_steps_or_is_refused(name, task, engine):
    character = load_character(name)
    arguments = (
        character,
        load_clips(WALKS.get(name, "walk"), character),
        engine,
        2,
        settings_of(task),
    )
    if (name, task) in REFUSED:
        with pytest.raises(ConfigError, match=REFUSED[name, task]):
            make_env(*arguments)
        return
    env = make_env(*arguments)
    with closing(env.engine):
        state = env.engine.state
        for _ in range(2):
            observation, transition = env.step(state.coordinates.joint_pos.clone())
            assert observation.isfinite().all()
            assert ((transition.task_reward >= 0) & (transition.task_reward <= 1)).all()
            assert not transition.broken.any()
        assert env.task.observe(state).shape[1] == len(env.task.goal_names)
