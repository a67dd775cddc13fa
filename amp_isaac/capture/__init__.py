"""Replays parts of an iteration as CUDA graphs, so that a GPU does not wait for Python.

A `Region` runs its function eagerly at first, and records its tensor operations on a tape. The
graphs are captured from that tape. So no Python code of the function ever runs under capture, and a
capture that fails leaves everything as it was.
"""

from amp_isaac.capture.region import Region, switches
from amp_isaac.capture.tape import outside

__all__ = ["Region", "outside", "switches"]
