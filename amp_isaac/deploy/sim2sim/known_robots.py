"""What the bundled characters know of a vendor's robot that its model and its export leave out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from amp_isaac import files
from amp_isaac.character.character_file import first_matches
from amp_isaac.deploy.sdk_order import in_sdk_order
from amp_isaac.errors import CharacterError
from amp_isaac.yaml_file import read_yaml


@dataclass(frozen=True)
class KnownRobot:
    """A bundled character's name, a model's joints in SDK order, and the drive of each."""

    name: str
    motors: list[str]
    drives: dict[str, dict[str, float]]


def recognise(joints: Sequence[str]) -> KnownRobot | None:
    """Find the character that has an `sdk_order`, and names only joints that are among these.

    The character's model is not opened, so this works without the [robots] extra.
    """
    for name, path in files.bundled(files.CHARACTERS, ".yaml").items():
        said = read_yaml(path, CharacterError).data()
        named = {joint for pair in said.get("mirror", []) for joint in pair}
        if said.get("sdk_order") and named and named <= set(joints):
            deciding = first_matches(said["drives"], joints)
            drives = {joint: said["drives"][pattern] for joint, pattern in deciding.items()}
            return KnownRobot(name, in_sdk_order(said["sdk_order"], joints), drives)
    return None
