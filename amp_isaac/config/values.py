"""How a setting is declared, and how a value is converted to its type and checked."""

from __future__ import annotations

import copy
import numbers
import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Callable, NamedTuple, Optional, Union, get_args, get_origin

from amp_isaac.errors import ConfigError, require

LARGEST = 1e30  # No number may be larger, so that every one fits in a float32.
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH.update({"false": False, "no": False, "off": False, "0": False})


class Rule(NamedTuple):
    """A condition on a value, or on each item of a list. `words` complete "it must be ..."."""

    holds: Callable[[Any], bool]
    words: str


POSITIVE = Rule(lambda value: value > 0, "positive")
NOT_NEGATIVE = Rule(lambda value: value >= 0, "zero or more")
SHARE = Rule(lambda value: 0 <= value <= 1, "from 0 to 1")


def up_to(most: float) -> Rule:
    return Rule(lambda value: 0 < value <= most, f"positive, and at most {most:,}")


def between(least: float, most: float) -> Rule:
    return Rule(lambda value: least <= value <= most, f"from {least:,} to {most:,}")


def one_of(*choices: str) -> Rule:
    return Rule(lambda value: value in choices, " or ".join(choices))


@dataclass(frozen=True)
class About:
    """What is known of a setting, apart from its type and its default.

    Attributes:
        meaning: A sentence or two for `train --help`.
        rule: The condition on its value.
        pair: If it is a list of exactly two numbers, how they are written, as in "[low,high]".
        automatic: Its default depends on the machine or on other settings. A user asks for that
            default with `auto` or `null`.
        per_launch: It describes one launch on one machine, so a checkpoint does not pass it on.
    """

    meaning: str
    rule: Rule | None = None
    pair: str | None = None
    automatic: bool = False
    per_launch: bool = False


def setting(default: Any, meaning: str, rule: Rule | None = None, **about: Any) -> Any:
    """Declare a field of the schema. The other arguments are those of `About`."""
    metadata = {"about": About(meaning, rule, **about)}
    return field(default_factory=lambda: copy.copy(default), metadata=metadata)


@dataclass(frozen=True)
class Setting:
    """One setting of the schema, under the dotted key that users type."""

    key: str
    kind: Any  # a type such as Optional[List[float]]
    default: Any
    about: About

    @property
    def is_text(self) -> bool:
        return self.kind in (str, Optional[str])

    def checked(self, value: Any) -> Any:
        """Return the value in this setting's type, or None if it asks for the automatic default."""
        key, kind, about = self.key, self.kind, self.about
        is_optional = get_origin(kind) is Union
        if (value is None and is_optional) or (about.automatic and value in (None, "auto")):
            return None
        kind = get_args(kind)[0] if is_optional else kind
        if get_origin(kind) is list:
            require(isinstance(value, (list, tuple)), key, value, "a list, written as [a,b]")
            require(not about.pair or len(value) == 2, key, value, str(about.pair))
            value = items = [converted(key, item, get_args(kind)[0]) for item in value]
        else:
            value = converted(key, value, kind)
            items = [value]
        if about.rule:
            require(all(map(about.rule.holds, items)), key, value, about.rule.words)
        return value


def converted(key: str, value: Any, kind: type) -> Any:
    """Convert one value to `kind`, which is bool, int, float or str.

    Text is read as a number where one is wanted, as other YAML readers take `1e-3` for text.
    """
    with suppress(KeyError, ValueError, OverflowError):
        if kind is bool:
            return _TRUTH[str(value).lower()]
        if kind is str and isinstance(value, (str, os.PathLike, numbers.Real)):
            return str(value)
        if kind is not str and isinstance(value, (str, numbers.Real)) and type(value) is not bool:
            number = float(value)
            require(abs(number) <= LARGEST, key, value, f"finite, and at most {LARGEST:g}")
            if kind is float:
                return number
            if number.is_integer():  # a float would round a large seed
                return int(str(value)) if str(value).isdigit() else int(number)
    raise ConfigError(f"{key}={value}: it must be {_KINDS[kind]}")


def plain(key: str, value: Any) -> Any:
    """Return the value of a setting with no declared type as data that a checkpoint can hold."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, (list, tuple)):
        return [plain(key, item) for item in value]
    if isinstance(value, dict):
        return {str(name): plain(key, item) for name, item in value.items()}
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    require(isinstance(value, (str, os.PathLike)), key, value, "a number, text or a list of those")
    return str(value)


def round_up(physics_hz: int, control_hz: int) -> int:
    """Return the first physics rate from `physics_hz` up that is a multiple of the control rate."""
    return -(-physics_hz // control_hz) * control_hz
