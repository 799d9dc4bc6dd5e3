"""The one reader for tables that people write, in whatever way their spreadsheet saved them."""

import csv
import itertools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from worktop.models.errors import WorktopError

MAX_LINE_CHARS = 10_000
MAX_TITLE_LINES = 50
MAX_SECONDS = 4e9
"""Unix time until 2096; messages carry no more."""

_SEPARATORS = ",;\t| "
_FORMULA = re.compile(r"'*[=+\-@]")
_NAME = re.compile(r"[^\x00-\x1f\x7f]{1,100}")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([ ,.'\u00a0\u202f])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_THOUSANDS_OR_DECIMAL = re.compile(r"-?[1-9]\d{0,2},\d{3}")


class NoHeader(WorktopError):
    """The file is not this kind of table, though it may be another."""


def read_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS), ""), 1):
                if len(line) == MAX_LINE_CHARS or "\0" in line:
                    raise WorktopError(f"{path}, line {number}: not a line of a table; save it as CSV UTF-8")
                yield line
    except UnicodeDecodeError as error:
        raise WorktopError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from error
    except OSError as error:
        raise WorktopError(f"{path}: {error.strerror}") from error


def split_line(line: str, separator: str) -> list[str]:
    text = line.strip() if separator == " " else line
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])


def as_text(name: str) -> str:
    """A cell that no spreadsheet takes for a formula. `Row.text` undoes it."""
    return f"'{name}" if _FORMULA.match(name) else name


class Spellings:
    """Treats names that differ only in letter case, Unicode form or a final full stop as one."""

    def __init__(self) -> None:
        self._uses: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, name: str) -> str:
        """Returns the key that all its spellings share."""
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        self._uses[key][name] += 1
        return key

    def usual(self, key: str) -> str:
        uses = self._uses[key]
        return max(uses, key=lambda name: (uses[name], name == key))


class Source:
    """What the rows of one file share."""

    def __init__(self, path: Path, columns: Mapping[str, int], separator: str) -> None:
        self.path = path
        self.columns = columns
        self.separator = separator
        self.decimal_mark = ""
        self.first_spellings: dict[str, str] = {}


class Row:
    """One line's cells, by column. Every accessor raises a `WorktopError` that names the line."""

    def __init__(self, source: Source, line: int, cells: Sequence[str]) -> None:
        self.source = source
        self.line = line
        self.cells = cells

    def error(self, cause: str) -> WorktopError:
        return WorktopError(f"{self.source.path}, line {self.line}: {cause}")

    def cell(self, column: str) -> str:
        """Empty if the row or the table lacks it."""
        position = self.source.columns.get(column, len(self.cells))
        return self.cells[position].strip() if position < len(self.cells) else ""

    def text(self, column: str) -> str:
        text = unicodedata.normalize("NFC", self.cell(column))
        if not _NAME.fullmatch(text):
            cause = "must be one line of at most 100 printable characters" if text else "is empty"
            raise self.error(f"{column} {cause}")
        return text[1:] if text[0] == "'" and _FORMULA.match(text) else text

    def name(self, column: str) -> str:
        """Like `text`, but names that differ only in letter case all get the file's first spelling."""
        text = self.text(column)
        return self.source.first_spellings.setdefault(text.casefold(), text)

    def number(self, column: str) -> float:
        return self._numeral(column)[1]

    def time_ns(self, column: str) -> int:
        """A cell in seconds, exactly: a float cannot hold Unix time to the nanosecond."""
        numeral, seconds = self._numeral(column)
        if abs(seconds) > MAX_SECONDS:
            raise self.error(f"{column} is {numeral}, too large for seconds; is it in milliseconds?")
        return round(Decimal(numeral).scaleb(9)) if seconds else 0

    def _numeral(self, column: str) -> tuple[str, float]:
        cell = self.cell(column)
        numeral = cell.replace("−", "-")
        if grouped := _GROUPED.fullmatch(numeral):
            numeral = numeral.replace(grouped[1], "")
        mark = "," if "," in numeral else "." if "." in numeral else ""
        try:
            value = float(numeral := numeral.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} is {cell[:40]!r}, not a number" if cell else f"{column} is empty")
        if mark and mark != self.source.decimal_mark:
            unsure = self.source.separator == "," and _THOUSANDS_OR_DECIMAL.fullmatch(cell)
            if self.source.decimal_mark or unsure:
                raise self.error(
                    f"in {column}, the mark in {cell[:40]!r} may separate thousands or decimals; "
                    "use one decimal mark throughout, and no thousands separators"
                )
            self.source.decimal_mark = mark
        return numeral, value


def read_table(path: Path, columns: Sequence[str], aliases: Mapping[str, str] = {}) -> Iterator[Row]:
    """The rows below the header that names all of `columns`, in any order, case and punctuation.

    `aliases` maps other headings to columns. Title lines, empty rows and other columns are skipped.
    """
    lines = read_lines(path)
    headings = {_key(heading): column for heading, column in {**{c: c for c in columns}, **aliases}.items()}
    source, header, header_line = _find_header(path, lines, columns, headings)
    if source.separator == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=source.separator, skipinitialspace=True)
    try:
        for cells in reader:
            row = Row(source, header_line + reader.line_num, cells)
            is_comment = len(cells) == 1 and cells[0].startswith(("#", "```"))
            if is_comment or cells == header or not "".join(cells).strip():
                continue
            if "".join(cells[len(header) :]).strip():
                raise row.error(
                    f"{len(cells)} cells under {len(header)} headings; "
                    f"put quotes around any cell that holds {source.separator!r}"
                )
            yield row
    except csv.Error as error:
        raise WorktopError(f"{path}, line {header_line + reader.line_num}: {error}") from error


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _find_header(
    path: Path, lines: Iterator[str], columns: Sequence[str], headings: Mapping[str, str]
) -> tuple[Source, list[str], int]:
    nearest, missing = 1, list(columns)
    for number, line in enumerate(itertools.islice(lines, MAX_TITLE_LINES), 1):
        for separator in _SEPARATORS:
            cells = split_line(line, separator)
            found = [headings.get(_key(cell)) for cell in cells]
            absent = [column for column in columns if column not in found]
            if not absent:
                if twice := [column for column in columns if found.count(column) > 1]:
                    raise WorktopError(f"{path}, line {number}: two columns are headed {twice[0]}")
                return Source(path, {c: found.index(c) for c in columns}, separator), cells, number
            if len(absent) < len(missing):
                nearest, missing = number, absent
    cause = "there is no header" if len(missing) == len(columns) else f"no column {', '.join(missing)}"
    raise NoHeader(f"{path}, line {nearest}: {cause}; the header should be {','.join(columns)}")
