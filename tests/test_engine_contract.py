"""Every check of the contract on every engine. A new engine is picked up without being named."""

import math
from contextlib import closing
from dataclasses import replace

import pytest
import torch
from helpers import ENGINES, make_rig, settings_for

from amp_isaac.engines import engine_class
from amp_isaac.engines.contract import CHECKS, flywheels
from amp_isaac.engines.contract import rig as rigs
from amp_isaac.engines.contract.rig import WORLDS, Rig

CASES = [
    pytest.param(rig, check, id=f"{rig}-{check.__name__}")
    for rig, checks in CHECKS.items()
    for check in checks
]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("rig_name", "check"), CASES)
def test_the_contract(engine, rig_name, check):
    rig = make_rig(rig_name, engine)
    with closing(rig.engine):
        check(rig)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("rig_name", CHECKS)
def test_the_contract_at_a_control_rate_of_50_hz(engine, rig_name):
    """The checks share one rig, as they do in `doctor --engine`."""
    kind = engine_class(engine)
    physics_hz = 50 * math.ceil(kind.default_physics_hz / 50)
    settings = replace(settings_for(kind, WORLDS), physics_hz=physics_hz, control_hz=50)
    rig = Rig(rig_name, kind, settings)
    with closing(rig.engine):
        for check in CHECKS[rig_name]:
            torch.manual_seed(0)
            check(rig)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("priority", [-1, 2])
def test_a_shape_keeps_its_friction_at_any_contact_priority(engine, priority, monkeypatch):
    sled = rigs._OWN_MODELS["sled"].replace("friction=", f'priority="{priority}" friction=')
    monkeypatch.setitem(rigs._OWN_MODELS, "sled", sled)
    rig = make_rig("sled", engine)
    with closing(rig.engine):
        for check in CHECKS["sled"]:
            check(rig)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_shape_at_a_centre_of_mass_does_not_follow_its_shift(engine, monkeypatch):
    """MuJoCo has a shortcut for a shape whose frame is its body's inertial frame."""
    slab = rigs._OWN_MODELS["flywheels"].replace('pos="0 0 0"', 'pos="0.01 0 0" euler="0 0 30"', 2)
    monkeypatch.setitem(rigs._OWN_MODELS, "flywheels", slab)
    rig = make_rig("flywheels", engine)
    with closing(rig.engine):
        flywheels.a_shifted_centre_of_mass_leaves_the_shapes_in_place(rig)
