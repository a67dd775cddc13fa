"""What a shipped policy leaves out of its file, and how loading puts that back.

It holds no vendor's model, no path of the machine that made it, and no mirror image of a clip.
"""

from __future__ import annotations

from dataclasses import replace

from amp_isaac import files
from amp_isaac.character.character_file import CharacterFile, CharacterSource
from amp_isaac.character.model import Character, load_character
from amp_isaac.character.packages import PREFIX, require_robots
from amp_isaac.mocap.load import mirrored
from amp_isaac.motion.clip import Clip


def is_vendors_robot(name: str) -> bool:
    """Whether `name` is a bundled character whose model comes with the [robots] extra."""
    path = files.bundled(files.CHARACTERS, ".yaml").get(name)
    return path is not None and CharacterFile(path).is_packaged


def without_model(source: CharacterSource) -> CharacterSource:
    """Return a character with no vendor's model in it, and no local path."""
    return replace(
        source,
        mjcf="" if is_vendors_robot(source.name) else source.mjcf,
        visuals=source.visuals if source.visuals.startswith(PREFIX) else "",
    )


def with_model(source: CharacterSource) -> CharacterSource:
    """Undo `without_model`. Only a bundled robot's model is ever read, whatever the name is."""
    if source.mjcf or not is_vendors_robot(source.name):
        return source
    require_robots()
    return Character(replace(source, mjcf=load_character(source.name).source.mjcf)).source


def without_mirror_images(clips: list[Clip], source: CharacterSource) -> list[Clip | None]:
    """Return the clips, with None for each one that is the mirror image of the one before."""
    character = Character(source)
    kept: list[Clip | None] = [*clips]
    for index, (before, clip) in enumerate(zip(clips, clips[1:]), 1):
        if clip.name.endswith("mirrored") and clip.matches(mirrored(before, character)):
            kept[index] = None
    return kept


def with_mirror_images(kept: list[Clip | None], source: CharacterSource) -> list[Clip]:
    """Undo `without_mirror_images`."""
    character, clips = Character(source), []
    for before, clip in zip([None, *kept], kept):
        if clip:
            clips.append(clip)
        elif before:
            clips.append(mirrored(before, character))
        else:
            raise ValueError("a mirror image follows no clip")
    return clips
