"""Loading a text table's cells, and finding a row's line again."""

import contextlib
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import duckdb

from tailwise.errors import InputError
from tailwise.tables.columns import Column, missing, places

SEPARATORS = ";\t,|"
BLANK = " \t\xa0"
HEADER_WITHIN = 200
"""Lines that are searched for the header."""
NUMBER_START = "[-+\u2212]?[.,]?[0-9]"


@dataclasses.dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    names: list[str]


class TextFile:
    """The header of a file, and a copy of the rows below it.

    The copy is UTF-8 with one kind of line end, and DuckDB cannot take its name for a pattern.
    """

    def __init__(
        self, path: Path, encoding: str | None, wanted: Sequence[Column], body: Path
    ) -> None:
        self.path, self.body = path, body
        try:
            with (
                path.open(encoding=encoding or "utf-8") as source,
                body.open("w", encoding="utf-8", newline="\n") as target,
            ):
                top = list(itertools.islice(source, HEADER_WITHIN))
                self.header = _find_header(path, top, wanted)
                target.writelines(top[self.header.line :])
                self.quoted = any('"' in line for line in top[self.header.line :])
                while text := source.read(2**20):
                    target.write(text)
                    self.quoted |= '"' in text
        except UnicodeError:
            raise InputError(
                f"{path} is not {encoding or 'UTF-8'} text. Save it as CSV in UTF-8, or name its "
                "encoding, as in --encoding windows-1252 or --encoding utf-16."
            ) from None
        except (OSError, LookupError) as error:
            raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}.") from None
        self.names = self.header.names
        # Semicolons go with decimal commas, and other separators with points.
        self.decimal_mark = "," if self.header.separator == ";" and len(self.names) > 1 else "."

    def load(self, database: duckdb.DuckDBPyConnection, kept: Iterable[int]) -> None:
        """Make the table `cells`. Left to guess the layout, DuckDB drops surplus cells, and on
        short files it can take a damaged row for the header."""
        width = len(self.names)
        cells = [f"c{index}" for index in range(width + 1)]  # one spare, to catch a surplus
        try:
            database.execute(
                f"""CREATE TABLE cells AS
                SELECT {", ".join(cells[place] for place in kept)},
                    c{width - 1} IS NULL AS short, trim(c{width}, $blank) <> '' AS long
                FROM read_csv($file, auto_detect = false, header = false,
                    delim = $separator, quote = '"', escape = '"', nullstr = chr(10),
                    null_padding = true, parallel = $parallel, columns = $columns)
                WHERE CASE WHEN c0 BETWEEN '!' AND '~' THEN true  -- spares most rows the trim
                    ELSE trim(concat({", ".join(cells)}), $blank) <> '' END""",
                {
                    "file": str(self.body),
                    "blank": BLANK,
                    "parallel": not self.quoted,  # a quoted cell may span lines
                    "separator": self.header.separator,
                    "columns": dict.fromkeys(cells, "VARCHAR"),
                },
            )
        except duckdb.Error as error:
            found = re.search(r"Line: (\d+)", str(error))
            place = f", line {self.header.line + int(found[1])}" if found else ""
            if "Number of Columns" in str(error):
                problem = f"it has more cells than the header's {width}."
            else:
                problem = "a quotation mark is unmatched, or the row is too long to read."
            raise InputError(f"{self.path}{place}: {problem}") from None

    def refusal(self, row: int, problem: str) -> InputError:
        """The error for a row, by its line in the user's file."""
        cells: list[str] = []
        with self.body.open(encoding="utf-8") as text, contextlib.suppress(csv.Error):
            reader = csv.reader(text, delimiter=self.header.separator)
            lines_before, rows_before = 0, 0
            for cells in reader:
                rows_before += bool("".join(cells).strip(BLANK))
                if rows_before > row:
                    break
                lines_before = reader.line_num
        shown = self.header.separator.join(cells)
        if reader.line_num > lines_before + 1:
            problem += " A quotation mark in it runs on to later lines."
        line = self.header.line + lines_before + 1
        return InputError(f"{self.path}, line {line} ({shown[:80]!r}): {problem}")


def _find_header(path: Path, lines: list[str], wanted: Sequence[Column]) -> _Header:
    header, words = None, list[str]()
    for number, line in enumerate(lines, start=1):
        readings = [_Header(number, mark, _cells(line, mark)) for mark in SEPARATORS]
        naming = [h for h in readings if all(places(h.names, name) for name in wanted)]
        if naming:  # a title or a comment may name the columns too, so look on
            header = max(naming, key=lambda reading: len(reading.names))
        elif header:
            cells = dict(enumerate(_cells(line, header.separator)))
            if re.match(NUMBER_START, cells.get(places(header.names, wanted[0])[0], "")):
                break
        worded = (
            [name for name in h.names if name[:1].isalpha() and len(name) < 60] for h in readings
        )
        words = max(words, *worded, key=len)
    if header:
        return header
    raise missing(path, words, wanted)


def _cells(line: str, separator: str) -> list[str]:
    text = line[: csv.field_size_limit()].lstrip("\ufeff")
    return [
        cell.strip()
        for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    ]
