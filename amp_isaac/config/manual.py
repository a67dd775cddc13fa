"""The list of all settings that `train --help` prints."""

from __future__ import annotations

import json
import textwrap

from amp_isaac import files
from amp_isaac.config.layers import SETTINGS
from amp_isaac.config.names import builtin_rewards, builtin_tasks
from amp_isaac.config.reading import PRESET_GROUPS

_WIDTH, _INDENT = 94, 6 * " "


def settings_manual() -> str:
    """Return each setting with its default, and beneath it its meaning."""
    tasks = [
        f"{name} ({', '.join(f'task.{key}' for key in keys)})" if keys else name
        for name, keys in builtin_tasks().items()
    ]
    entries = {
        "recipe=NAME": f"A YAML file of settings, or one of: {_bundled('recipe')}.",
        **{f"{group}=NAME": f"A preset, one of: {_bundled(group)}." for group in PRESET_GROUPS},
        "task=imitate": f"The dotted path of a Task class, or one of: {', '.join(tasks)}.",
        "engine=auto": "Short for engine.name.",
        "rewards.NAME=WEIGHT": "Adds a reward term. A penalty needs a negative weight. NAME is a "
        f"function's dotted path, or one of: {', '.join(builtin_rewards())}.",
    }
    for key, setting in SETTINGS.items():
        default = json.dumps(setting.default, separators=(",", ":")).strip('"')
        entries[f"{key}={'auto' if setting.about.automatic else default}"] = setting.about.meaning
    lines = ["settings, with their defaults:"]
    for usage, meaning in entries.items():
        lines += [f"  {usage}", textwrap.indent(textwrap.fill(meaning, _WIDTH), _INDENT)]
    return "\n".join(lines)


def _bundled(folder: str) -> str:
    return ", ".join(files.bundled(files.CONFIGS / folder, ".yaml"))
