"""NVIDIA's Isaac Gym Preview 4, through its tensor API."""

from amp_isaac.errors import EngineError, one_line
from amp_isaac.isaac_import import import_isaac_gym

if (_problem := import_isaac_gym()) is not None:
    raise EngineError(_problem)

try:
    from isaacgym import gymtorch  # noqa: F401
except (ImportError, OSError, RuntimeError) as error:
    raise EngineError(
        f"Isaac Gym could not build its torch extension ({one_line(error)[:160]}). It needs g++ "
        "and ninja. After a change of torch, delete ~/.cache/torch_extensions"
    ) from error

from amp_isaac.engines.isaac_gym.engine import IsaacGymEngine

ENGINE = IsaacGymEngine
