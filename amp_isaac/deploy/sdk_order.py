"""The order in which a robot's SDK numbers its motors."""

from __future__ import annotations

from collections.abc import Sequence

from amp_isaac.character.character_file import first_matches


def in_sdk_order(patterns: Sequence[str], joints: Sequence[str]) -> list[str]:
    """Sort joints by a character's `sdk_order`. One that no pattern matches is left out."""
    deciding = first_matches(patterns, joints)
    return sorted(deciding, key=lambda joint: patterns.index(deciding[joint]))
