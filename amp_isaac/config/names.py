"""The names and settings of the built-in tasks, and the names of the built-in reward terms.

They are read from the source files, because importing those would import torch.
"""

from __future__ import annotations

import ast
from functools import lru_cache
from pathlib import Path

from amp_isaac import files


@lru_cache(None)
def builtin_tasks() -> dict[str, list[str]]:
    """Return the settings of each task: its constructor's arguments after `self` and `context`."""
    tasks = {}
    for path in sorted((files.PACKAGE / "tasks").glob("*.py")):
        nodes = list(ast.walk(_parse(path)))
        if any(isinstance(node, ast.Name) and node.id == "TASK" for node in nodes):
            methods = [node for node in nodes if isinstance(node, ast.FunctionDef)]
            constructors = [method for method in methods if method.name == "__init__"]
            tasks[path.stem] = [arg.arg for init in constructors for arg in init.args.args[2:]]
    return tasks


@lru_cache(None)
def builtin_rewards() -> list[str]:
    """Return the public functions of `amp_isaac.env.rewards`."""
    module = _parse(files.PACKAGE / "env" / "rewards.py")
    names = (node.name for node in module.body if isinstance(node, ast.FunctionDef))
    return [name for name in names if not name.startswith("_")]


def _parse(path: Path) -> ast.Module:
    return ast.parse(path.read_bytes())
