"""Every check of the contract on every engine. A new engine is picked up without being named."""

from contextlib import closing

import pytest
from helpers import ENGINES, make_rig

from amp_isaac.engines.contract import CHECKS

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
