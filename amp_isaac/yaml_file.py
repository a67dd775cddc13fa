"""The one loader of the YAML files that users write. Each value knows its line, for errors.

It departs from PyYAML where that would silently misread a file:
- A key that is given twice is refused, where PyYAML keeps the last.
- Numbers are decimal, as in YAML 1.2: 0010 is ten, 1e-3 is a number, and 01_01 and 1:30 are text.
- Keys and names are taken as they are written, so a joint may be called `on` and a file `007`.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from amp_isaac.errors import UserError, one_line

MAX_MB = 2
_MAX_ALIASED_VALUES = 100_000  # Aliases of aliases could otherwise blow up in size.
_TAG = "tag:yaml.org,2002:"
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+$")
_COMMA_HINT = "Write a number with a decimal point, and no comma"
_HINTS = {
    "alias": "Put a pattern that starts with * in quotes",
    r"'\t'": "Indent with spaces, not tabs",
    "double-quoted scalar": "Write a path with / in place of \\",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _kind, _pattern in {
    "null": r"~|null|",
    "bool": r"true|false|yes|no|on|off",
    "int": r"[-+]?(\d+|[1-9]\d{0,2}(_\d{3})+)",
    "float": r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|\.inf)|\.nan",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(rf"({_pattern})\Z", re.I | re.A), None)
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))


@dataclass(frozen=True)
class Value:
    """A value in a YAML file. Each method returns it as one type, or refuses it by its line.

    Attributes:
        error_type: The kind of error to raise about this file.
        line: Where it begins, or where its key is, counted from 1.
        label: What messages call it, such as "`weight`".
        content: A scalar, a list of values, or a dict of values.
        text: A scalar as it is written. None for a list, a dict and an empty value.
    """

    path: Path
    error_type: type[UserError]
    line: int = 1
    label: str = "the file"
    content: Any = field(default=None, repr=False)
    text: str | None = None

    def error(self, message: str) -> UserError:
        return self.error_type(f"{self.path}: line {self.line}: {message}")

    def wrong(self, rule: str) -> UserError:
        """Make the error for a value that breaks a rule, which completes "it must be ..."."""
        written = "empty" if self.content is None else self.text or str(self.data())
        hint = f". {_COMMA_HINT}" if _COMMA_NUMBER.match(written) else ""
        return self.error(f"{self.label} is {written[:60]}, and must be {rule}{hint}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Add this value's file and line to any `UserError` raised inside."""
        try:
            yield
        except UserError as error:
            raise self.error(str(error)) from error

    def data(self) -> Any:
        """Return it as plain lists, dicts and scalars."""
        if isinstance(self.content, dict):
            return {key: value.data() for key, value in self.content.items()}
        if isinstance(self.content, list):
            return [value.data() for value in self.content]
        return self.content

    def mapping(self, known: Collection[str] = (), kind: str = "key") -> dict[str, Value]:
        """Return its values by key. An empty value has none.

        Args:
            known: If given, the only keys that are allowed. They match in any letter case.
            kind: What a message calls a key.
        """
        if not isinstance(self.content, (dict, type(None))):
            raise self.wrong("written as `key: value`")
        values: dict[str, Value] = {}
        for written, value in (self.content or {}).items():
            key = written.lower() if known else written
            if key in values:
                raise repeated(key, values[key], value)
            if known and key not in known:
                near = "".join(
                    f" Did you mean {k}?" for k in difflib.get_close_matches(key, known, 1)
                )
                raise value.error(
                    f"unknown {kind} {written[:60]!r}.{near} The {kind}s are {', '.join(known)}"
                )
            values[key] = value
        return values

    def items(self) -> list[Value]:
        """Return the values of a list. An empty value has none."""
        if not isinstance(self.content, (list, type(None))):
            raise self.wrong("a list, written as [a, b]")
        return self.content or []

    def name(self) -> str:
        if not self.text:
            raise self.wrong("a name")
        return self.text

    def number(self, rule: str = "a number") -> float:
        """Return a number, which may be in quotes. `rule` is for the error, as in `wrong`."""
        try:
            return float(self.content if type(self.content) is float else self.text or "")
        except ValueError:
            raise self.wrong(rule) from None


def read_yaml(path: Path, error_type: type[UserError], is_json: bool = False) -> Value:
    """Read a YAML file, in UTF-8 or UTF-16. It runs no code.

    Args:
        error_type: The kind of error to raise about this file, now and from its values.
        is_json: Whether it is JSON, which is YAML but for the tabs that it may be indented with.
    """
    top = Value(path, error_type)
    try:
        with path.open("rb") as file:
            content = file.read((MAX_MB << 20) + 1)
        if len(content) > MAX_MB << 20:
            raise error_type(f"{path}: it is past the limit of {MAX_MB} MB")
        loader = _Loader(content.replace(b"\t", b" ") if is_json else content)
        node = loader.get_single_node()
        return _Builder(loader).build(node, top) if node else top
    except OSError as error:
        raise error_type(f"{path}: {error.strerror or error}") from error
    except RecursionError as error:
        raise error_type(f"{path}: its brackets or aliases are nested too deeply") from error
    except yaml.MarkedYAMLError as error:
        cause = ", ".join(filter(None, [error.context, error.problem]))
        if error.context_mark:  # such as a bracket that is never closed
            cause = cause.replace(",", f" from line {error.context_mark.line + 1},", 1)
        hint = "".join(f". {hint}" for sign, hint in _HINTS.items() if sign in cause)
        at = replace(top, line=error.problem_mark.line + 1 if error.problem_mark else 1)
        raise at.error(f"it is not valid YAML: {cause[:200]}{hint}") from error
    except yaml.YAMLError as error:
        raise error_type(f"{path}: it is not UTF-8 text. Save it as UTF-8") from error


class _Builder:
    """Turns PyYAML's nodes into values, with every alias written out."""

    def __init__(self, loader: _Loader) -> None:
        self._loader = loader
        self._seen: set[yaml.Node] = set()
        self._aliased = 0

    def build(self, node: yaml.Node, place: Value) -> Value:
        """Return `place`, which has the line and the label, with the content of `node`."""
        self._aliased += node in self._seen
        self._seen.add(node)
        if self._aliased > _MAX_ALIASED_VALUES:
            raise place.error(f"aliases (*name) stand for over {_MAX_ALIASED_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode) and node.tag == _TAG + "seq":
            items = [self.build(item, replace(place, line=_line(item))) for item in node.value]
            return replace(place, content=items)
        if isinstance(node, yaml.MappingNode) and node.tag == _TAG + "map":
            return replace(place, content=self._pairs(node, place))
        if not isinstance(node, yaml.ScalarNode):
            self._loader.construct_undefined(node)
        try:
            content = self._loader.construct_object(node)
        except (AttributeError, LookupError, ValueError) as error:  # as in `!!int ten`
            raise place.error(f"cannot read {place.label}: {one_line(error)}") from error
        return replace(place, content=content, text=None if content is None else node.value)

    def _pairs(self, node: yaml.MappingNode, place: Value) -> dict[str, Value]:
        merged: dict[str, Value] = {}
        own: dict[str, Value] = {}
        for key, child in node.value:
            at = replace(place, line=_line(key))
            if not isinstance(key, yaml.ScalarNode):
                raise at.error("a key must be a name. Put one that has brackets in quotes")
            value = self.build(child, replace(at, label=f"`{key.value[:60]}`"))
            if key.tag == _TAG + "merge":
                for base in value.content if isinstance(value.content, list) else [value]:
                    merged = {**base.mapping(), **merged}
            elif key.value in own:
                raise repeated(key.value, own[key.value], value)
            elif own and node.flow_style and key.value.isdigit() and value.content is None:
                # In braces, the comma of `weight: 0,5` ends the value and makes 5 a key.
                cut = [*own.values()][-1]
                raise cut.error(f"{cut.label} is {cut.text},{key.value}. {_COMMA_HINT}")
            else:
                own[key.value] = value
        return {**merged, **own}


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def repeated(key: str, first: Value, second: Value) -> UserError:
    """Make the error for a key that has two values."""
    return second.error(f"{key[:60]!r} is given twice. The first is on line {first.line}")
