"""The script that opens an FBX file with ufbx, whose native code may crash its process.

Its arguments are the file, the megabytes that it may unpack to, and maybe an animation's index. It
prints JSON: the names of the animations, or with an index the scene and that animation's keys, or
an `error`. It imports nothing of amp_isaac, so that it starts at once.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

_AXES = ("x", "-x", "y", "-y", "z", "-z", "y")  # by ufbx's numbers, of which the last is "unknown"
_PARTS = ("translation", "rotation", "scale")
_OWN_MB = 256  # for Python and the library
# The bindings free native memory that is still in use once a wrapper is collected, so none ever is.
_alive: list[Any] = []


def _kept(wrapper: Any) -> Any:
    _alive.append(wrapper)
    return wrapper


def _listed(wrapper: Any) -> list[Any]:
    items: list[Any] = _kept(list(_kept(wrapper)))
    return items


def _describe(path: str, index: int | None) -> dict[str, Any]:
    import ufbx

    scene = _kept(
        ufbx.load_file(
            path,
            file_format=ufbx.FileFormat.FBX,
            ignore_geometry=True,
            ignore_embedded=True,
            inherit_mode_handling=ufbx.InheritModeHandling.COMPENSATE,
        )
    )
    # Mixamo and others leave an empty animation beside the real one.
    stacks = [
        stack
        for stack in _listed(scene.anim_stacks)
        if any(len(_kept(layer.anim_props)) for layer in _listed(stack.layers))
    ]
    if index is None:
        return {"animations": [stack.name for stack in stacks]}

    stack, settings = stacks[index], _kept(scene.settings)
    baked = _kept(
        ufbx.bake_anim(scene, _kept(stack.anim), resample_rate=settings.frames_per_second)
    )
    keys = {
        node.typed_id: {
            part: [(key.time, *key.value) for key in _listed(getattr(node, f"{part}_keys"))]
            for part in _PARTS
        }
        for node in _listed(baked.nodes)
    }
    nodes = [
        {
            "name": node.name,
            "parent": -1 if _kept(node.parent) is None else node.parent.typed_id,
            "is_bone": _kept(node.bone) is not None,
            "rest": {part: getattr(node.local_transform, part) for part in _PARTS},
            "keys": keys.get(node.typed_id, {}),
        }
        for node in _listed(scene.nodes)
    ]
    return {
        "nodes": nodes,
        "up": _AXES[settings.axes.up],
        "unit": settings.unit_meters,
        "fps": settings.frames_per_second,
        "span": (stack.time_begin, stack.time_end),
    }


def _main(path: str, limit_mb: str, index: str | None = None) -> None:
    if sys.platform == "linux":  # others do not enforce it
        import resource

        # The library holds its input and its result at once.
        size = (2 * int(limit_mb) + _OWN_MB) << 20
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        answer = json.dumps(_describe(path, None if index is None else int(index)))
    except Exception as error:  # the library has a class for each way to fail
        _alive.append(error)
        cause = f"the file is truncated, damaged or not FBX ({' '.join(str(error).split())[:200]})"
        if "Memory" in type(error).__name__:
            cause = f"it unpacks to more than the limit of {limit_mb} MB"
        answer = json.dumps({"error": cause})
    print(answer, flush=True)
    os._exit(0)  # without collecting the wrappers


if __name__ == "__main__":
    _main(*sys.argv[1:])
