"""Reads the rows of a timeline or a path, from a text file or a list."""

from __future__ import annotations

import csv
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Union

from amp_isaac.errors import UserError

Source = Union[str, "os.PathLike[str]", "Iterable[Any]"]
STYLE = "style"  # the one column that holds names
_MAX_MEGABYTES = 16
_MOST_TITLES = 100  # lines
_DELIMITERS = ";\t|,"
_COMMENT = re.compile("#(?![A-Z/0]+[!?]|N/A)")  # A spreadsheet's error, such as #REF!, is none.
_SHOWN = 40  # characters of a bad cell


@dataclass(frozen=True)
class Row:
    """The cells of one row that are not empty.

    Attributes:
        where: Its line, as in "walk.csv, line 3", or its index, as in "commands[2]".
    """

    where: str
    numbers: dict[str, float]
    style: str | None

    def error(self, cause: str) -> UserError:
        return UserError(f"{self.where}: {cause}")

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.numbers:
                raise self.error(f"it has no {name}")


def read_rows(source: Source, argument: str, numbers: Sequence[str]) -> list[Row]:
    """Read one row or more.

    Args:
        source: A file's path, or rows that are each a dict or a sequence.
        argument: The name that errors give a list.
        numbers: The columns that hold numbers. Rows with no names have them in this order, and
            then the style.
    """
    columns = [*numbers, STYLE]
    if isinstance(source, (str, os.PathLike)):
        argument = os.path.expanduser(source)
        rows = _file_rows(Path(argument), columns)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping):
        rows = [read_row(f"{argument}[{i}]", cells, columns) for i, cells in enumerate(source)]
    else:
        raise UserError(f"{argument} must be a file's path or a list of rows")
    if not rows:
        raise UserError(f"{argument}: it has no rows")
    return rows


def _file_rows(path: Path, columns: list[str]) -> list[Row]:
    lines = _lines(path)
    top = _header_index([line for _, line in lines], columns)
    body = [
        (where, line)
        for where, line in lines[0 if top is None else top + 1 :]
        if not _COMMENT.match(line)
    ]
    if top is not None:
        where, header = lines[top]
        _check_names(where, _names(header), columns)
        columns = _names(header)
    delimiter = _delimiter(lines[top][1] if top is not None else body[0][1] if body else "")
    return [read_row(where, _cells(line, delimiter), columns) for where, line in body]


def _header_index(lines: list[str], columns: list[str]) -> int | None:
    """Find the line that names the first column. Titles and comments may come before it."""
    naming = [i for i, line in enumerate(lines[:_MOST_TITLES]) if columns[0] in _names(line)]
    right = [i for i in naming if set(_names(lines[i])) <= set(columns)]
    return next(iter(right or [i for i in naming if lines[i][0] != "#"]), None)


def _lines(path: Path) -> list[tuple[str, str]]:
    """Return the lines that hold anything, each after its place for a message."""
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    if path.stat().st_size > _MAX_MEGABYTES << 20:
        raise UserError(f"{path}: it is past the limit of {_MAX_MEGABYTES} MB")
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise UserError(f"{path}: it is not UTF-8 text. Save it as CSV in UTF-8") from None
    return [
        (f"{path}, line {number}", line.strip(" "))
        for number, line in enumerate(lines, 1)
        if line.strip(f' "\x1a{_DELIMITERS}')
    ]


def _delimiter(line: str) -> str:
    return next((delimiter for delimiter in _DELIMITERS if delimiter in line), " ")


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # It is then refused as one cell that is no number.
        cells = [line]
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


def _names(line: str) -> list[str]:
    return [cell.lower() for cell in _cells(line.lstrip("# "), _delimiter(line))]


def _check_names(where: str, names: list[str], columns: list[str]) -> None:
    for name in names:
        if name not in columns:
            raise UserError(f"{where}: {name!r:.{_SHOWN}} is none of {', '.join(columns)}")
        if names.count(name) > 1:
            raise UserError(f"{where}: it names {name} twice")


def read_row(where: str, cells: Any, columns: list[str]) -> Row:
    """Read a dict, or a sequence in the order of `columns`. Errors begin with `where`."""
    listed = ", ".join(columns)
    if isinstance(cells, Mapping):
        _check_names(where, list(cells), columns)
    elif isinstance(cells, Iterable) and not isinstance(cells, str):
        values = list(cells)
        if len(values) > len(columns):
            raise UserError(f"{where}: it has {len(values)} values, and the columns are {listed}")
        cells = dict(zip(columns, values))
    else:
        raise UserError(f"{where}: a row must be a dict or a list, with {listed}")
    given = {name: cell for name, cell in cells.items() if cell is not None and str(cell)}
    style, numbers = given.pop(STYLE, None), {}
    for name, cell in given.items():
        numbers[name] = _number(cell)
        if not math.isfinite(numbers[name]):
            raise UserError(
                f"{where}: its {name} is {cell!r:.{_SHOWN}}, not a number. The columns are {listed}"
            )
    return Row(where, numbers, None if style is None else str(style))


def _number(cell: Any) -> float:
    try:
        return float(cell.replace(",", ".") if isinstance(cell, str) else cell)
    except (TypeError, ValueError):
        return math.nan
