"""The command `sim2sim`."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import Any

from amp_isaac import api
from amp_isaac.cli.streams import stdout_to_stderr

_COLUMNS = {
    "speed_error_mps": "speed error",
    "turn_error_radps": "turn error",
    "joint_speed_radps": "joint speed",
    "target_step_rad": "target step",
    "out_of_range_share": "out of range",
}


def sim2sim(options: Namespace) -> None:
    with stdout_to_stderr():
        found = api.sim2sim(
            options.export,
            options.model,
            commands=options.commands,
            delays=options.delays,
            seconds=options.seconds,
            push=options.push,
            video=options.video,
            force=options.force,
        )
    if options.json:
        print(json.dumps(found))
        return
    print(f"{'command':>17} delay  push {'reached':>19}", *(f"{c:>12}" for c in _COLUMNS.values()))
    for trial in found["trials"]:
        print(_row(trial))
    summary = dict(found["summary"])
    print()
    for label, count, falls in (
        ("stays up", summary.pop("trials"), summary.pop("falls")),
        ("stays up when pushed", summary.pop("pushes"), summary.pop("falls_when_pushed")),
    ):
        if count:
            print(f"{label:27} {count - falls} of {count}")
    for name, value in summary.items():
        if value is not None:
            print(f"{name:27} {value:.3f}")


def _row(trial: dict[str, Any]) -> str:
    push = f"{trial['push_mps']:+.1f}" if trial["push_mps"] else ""
    asked = f"{_velocity(trial['command'])} {trial['delay_s']:5.3f} {push:>5}  "
    if trial["fell"]:
        return f"{asked} fell after {trial['seconds']:.1f} s"
    return " ".join([asked, _velocity(trial["velocity"]), *(f"{trial[c]:12.3f}" for c in _COLUMNS)])


def _velocity(parts: list[float]) -> str:
    return " ".join(f"{part:5.2f}" for part in parts)
