"""Which clips each discriminator learns from, and which joints it judges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from amp_isaac.character.model import Character
from amp_isaac.errors import ClipError
from amp_isaac.motion.clip import Clip


@dataclass(frozen=True)
class Group:
    """The clips of one prior. Most sets are one group."""

    name: str
    style: int
    clips: list[int]
    joints: list[int]
    has_root: bool  # it judges the root too, and episodes start from its clips


def style_names(clips: Sequence[Clip], empty: Sequence[str] = ()) -> list[str]:
    """Return the clips' styles in order of appearance, and then the `empty` ones.

    Clips that name no style have one, called "default".
    """
    named = list(dict.fromkeys(clip.style for clip in clips))
    if len(named) > 1 and "" in named:
        raise ClipError("give every motion a style, or none of them")
    names = [name or "default" for name in named] + list(empty)
    if len(set(names)) < len(names):
        raise ClipError(f"empty_styles={list(empty)}: each style needs a name of its own")
    return names


def groups_of(clips: Sequence[Clip], character: Character) -> list[Group]:
    """Group the clips by prior.

    Each style has a group for the body, and then one for each body part with clips of its own.
    """
    groups = []
    for style, style_name in enumerate(style_names(clips)):
        parts: dict[tuple[int, ...], list[int]] = {(): []}
        for index, clip in enumerate(clips):
            if (clip.style or "default") == style_name:
                parts.setdefault(_joints(clip, character), []).append(index)
        taken = [joint for part in parts for joint in part]
        if not parts[()]:
            raise ClipError(f"style {style_name}: a motion without `joints` must move the body")
        if len(set(taken)) < len(taken):
            twice = character.joint_names[max(taken, key=taken.count)]
            raise ClipError(f"style {style_name}: {twice} is in two different lists of `joints`")
        rest = [joint for joint in range(len(character.joint_names)) if joint not in taken]
        for part, members in parts.items():
            name = f"{style_name} {clips[members[0]].name}" if part else style_name
            groups.append(Group(name, style, members, list(part) or rest, not part))
    return groups


def _joints(clip: Clip, character: Character) -> tuple[int, ...]:
    found: set[int] = set()
    for pattern in clip.joints:
        matched = {i for i, name in enumerate(character.joint_names) if fnmatchcase(name, pattern)}
        if not matched:
            known = ", ".join(character.joint_names)[:300]
            raise ClipError(f"{clip.name}: no joint matches {pattern!r}. There are: {known}")
        found |= matched
    return tuple(sorted(found))
