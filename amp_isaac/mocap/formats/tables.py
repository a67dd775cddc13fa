"""Reads a delimited table of numbers as people save it, a line at a time."""

from __future__ import annotations

import csv
import itertools
import re
from array import array
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import numpy as np

from amp_isaac.errors import ClipError

_MAX_TITLE_LINES = 20
_MAX_LINE = 1 << 20  # characters
_MIN_WIDTH = 7  # Shorter lines at the top are titles.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # and not a spreadsheet's error, such as #REF!
_UNIT = (
    r"s|secs?|seconds?|[mnuµμ]s|msec|(?:milli|micro|nano)seconds?|"
    r"[cm]?m|rad(?:ians?)?|deg(?:rees?)?|°"
)
_UNIT_CELL = re.compile(rf"[(\[]?({_UNIT}|units?|quat(ernion)?|none|n/a|frames?|[\W1]*)[)\]]?")
_UNIT_IN_NAME = re.compile(rf"(?:[(\[]\s*({_UNIT})\s*[)\]]|[_ /]({_UNIT}))$")


class Table:
    """A table's header, and its rows on demand.

    Attributes:
        labels: The header's cells in lower case, or none if there is no header.
        names: The same without their units.
        units: Each column's unit from the header or a row of units, or an empty string.
        width: The number of columns.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with closing(self._lines(0)) as lines:
            top = [line for _, line in itertools.islice(lines, 2 * _MAX_TITLE_LINES + 1)]
        sample = top[len(top) * 3 // 4] if top else ""
        self._delimiter = next((d for d in ";\t|," if d in sample), " ")
        self._start, self.width, above = self._find_start()
        self.labels, self.units = _header(above, self.width)
        self.names = [_UNIT_IN_NAME.sub("", label).strip() for label in self.labels]

    def rows(self, most: int | None = None) -> np.ndarray:
        """Parse the rows, or the first `most` of them: [rows, width]."""
        values = array("d")
        with closing(self._lines(self._start)) as lines:
            for number, line in itertools.islice(lines, most):
                values.extend(self._row(number, line))
        return np.frombuffer(values).reshape(-1, self.width)

    def last_row(self) -> tuple[int, np.ndarray]:
        """Count the rows without parsing them, and return that count with the last one."""
        count, last = 0, (0, "")
        for line in self._lines(self._start):
            count, last = count + 1, line
        return count, np.array(self._row(*last))

    def _lines(self, start: int) -> Generator[tuple[int, str], None, None]:
        """Yield the lines that hold anything with their numbers, from that of the first row."""
        with self._path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
                if len(line) == _MAX_LINE:
                    raise ClipError(f"line {number} is past the limit of {_MAX_LINE:,} characters")
                if (
                    number >= start
                    and line.strip(' \t,;"\n\x1a')
                    and not (start and _COMMENT.match(line))
                ):
                    yield number, line

    def _cells(self, line: str) -> list[str]:
        reader = csv.reader([line.strip(" \n")], delimiter=self._delimiter, skipinitialspace=True)
        cells = next(reader)
        while cells and not cells[-1].strip():
            cells.pop()
        return cells

    def _row(self, number: int, line: str) -> list[float]:
        cells = self._cells(line)
        if len(cells) != self.width:
            raise ClipError(
                f"the file is truncated or damaged: line {number} has {len(cells)} values, and the "
                f"lines before it have {self.width}"
            )
        try:
            return [float(cell.replace(",", ".")) for cell in cells]
        except ValueError:
            column, cell = next((i, c) for i, c in enumerate(cells, 1) if not _is_number(c))
            raise ClipError(
                f"line {number}, column {column}: {cell[:40]!r} is not a number"
            ) from None

    def _find_start(self) -> tuple[int, int, list[list[str]]]:
        """Return the first row's line number and width, and the cells of the lines above it."""
        above: list[list[str]] = []
        with closing(self._lines(0)) as lines:
            for number, line in itertools.islice(lines, 50 * _MAX_TITLE_LINES):
                cells = self._cells(line)
                if cells[1:8] in (list("0123456"), list("1234567")):
                    continue  # pandas numbers the columns
                numbers = sum(map(_is_number, cells))
                if numbers >= _MIN_WIDTH and numbers >= len(cells) / 2 and not _COMMENT.match(line):
                    return number, len(cells), above
                above.append([cell.strip().lstrip("#% ").lower() for cell in cells])
        raise ClipError("the file is truncated or not a clip: it has no row of 7 numbers or more")


def _header(above: list[list[str]], width: int) -> tuple[list[str], list[str]]:
    """Find the names and the units of `width` columns, among the lines above the first row."""
    above = [cells[1:] if len(cells) == width + 1 and not cells[0] else cells for cells in above]
    units, headers = [""] * width, []
    for cells in (cells for cells in above if len(cells) > 1):
        if all(_UNIT_CELL.fullmatch(cell) for cell in cells):
            units = [cell.strip("()[]") for cell in [*cells, *units[len(cells) :]]][:width]
        elif len(cells) >= _MIN_WIDTH:
            headers.append(cells)
    if not headers:
        return [], units
    # Of several lines, the one that names the columns fits them, and repeats itself least.
    names = max(headers[::-1], key=lambda cells: (len(cells) == width, len(set(cells))))
    if len(names) != width:
        raise ClipError(f"its header has {len(names)} names, and a row has {width} values")
    found = [_UNIT_IN_NAME.search(name) for name in names]
    units = [own[1] or own[2] if own else u for own, u in zip(found, units)]
    return names, units


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True
