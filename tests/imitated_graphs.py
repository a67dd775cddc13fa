"""CUDA graphs, imitated on the CPU.

A replay launches the recorded operations again, on the recorded tensors and with the recorded
numbers. It runs none of the region's Python, so whatever a real graph would miss, it misses too.
"""

from torch.utils._python_dispatch import TorchDispatchMode

from amp_isaac.capture import program

ENGINE_CALL = 5  # the most launches in one `step` or `set_state` of MuJoCo Warp


class ImitatedGraphs:
    def __init__(self, device, generators):
        pass

    def capture(self, launch):
        return Launches.counting_as(1, launch)


def imitate_graphs(monkeypatch):
    monkeypatch.setitem(program.GRAPHS, "cpu", ImitatedGraphs)


class Launches(TorchDispatchMode):
    """Counts the operations that are not views. On a GPU, each is a launch."""

    count = 0
    depth = 0

    def __enter__(self):
        Launches.count = 0
        return super().__enter__()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        Launches.count += not (Launches.depth or function.is_view)
        return function(*args, **(kwargs or {}))

    @staticmethod
    def counting_as(launches, function):
        """Wrap a function, so that a call counts as `launches` whatever it does."""

        def call(*args):
            Launches.count += launches * (not Launches.depth)
            Launches.depth += 1
            try:
                return function(*args)
            finally:
                Launches.depth -= 1

        return call
