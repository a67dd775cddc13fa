"""A strict stand-in for NVIDIA's `isaacgym`, for tests only.

MuJoCo supplies the dynamics. What it presents is Isaac Gym's conventions, and it raises `Misuse`
wherever the real one would fail, crash or silently do something else.
"""

import os
import sys

# A test process has long since imported torch, and says so. Any other gets the real rule.
if "torch" in sys.modules and not os.environ.get("STAND_IN_AFTER_TORCH"):
    raise ImportError("PyTorch was imported before isaacgym modules.")
os.write(1, b"Importing the stand-in for Isaac Gym\n")  # the real one prints from C++ too


class Misuse(AssertionError):
    pass


def insist(holds, rule):
    if not holds:
        raise Misuse(rule)
