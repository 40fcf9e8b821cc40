"""Reading users' tables as people really save them."""

import contextlib
import csv
import dataclasses
import itertools
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import duckdb
import numpy as np

from tailwise.errors import InputError, suggestion

SEPARATORS = ";\t,|"
BLANK = " \t\xa0"
HEADER_WITHIN = 200
"""Lines that are searched for the header."""
PLAIN_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
NUMBER_START = "[-+\u2212]?[.,]?[0-9]"
LIKE_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


@dataclasses.dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    names: list[str]


def read_numbers(
    path: str | Path, columns: Sequence[str], *, encoding: str | None = None
) -> list[np.ndarray]:
    """The named columns of a text table, as float64 arrays.

    The header is the last line above the numbers that names all the columns, in any letter case.
    What stands above it is skipped, and so are empty rows. Any other row that cannot be read is
    refused by its line.
    """
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        body = Path(folder, "body.csv")
        header = _split(Path(path), encoding, columns, body)
        table = _Table(Path(path), header, body, database, columns)
        return [table.numbers(column) for column in columns]


def _split(path: Path, encoding: str | None, wanted: Sequence[str], body: Path) -> _Header:
    """Find the header, and copy what follows it to `body`.

    The copy is UTF-8 with one kind of line end, and DuckDB cannot take its name for a pattern.
    """
    try:
        with (
            path.open(encoding=encoding or "utf-8") as source,
            body.open("w", encoding="utf-8", newline="\n") as target,
        ):
            top = list(itertools.islice(source, HEADER_WITHIN))
            header = _find_header(path, top, wanted)
            target.writelines(top[header.line :])
            shutil.copyfileobj(source, target)
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as CSV in UTF-8, or name its "
            "encoding, as in --encoding windows-1252 or --encoding utf-16."
        ) from None
    except (OSError, LookupError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    return header


def _find_header(path: Path, lines: list[str], wanted: Sequence[str]) -> _Header:
    header, words = None, list[str]()
    for number, line in enumerate(lines, start=1):
        readings = [_Header(number, mark, _cells(line, mark)) for mark in SEPARATORS]
        naming = [h for h in readings if all(_places(h.names, name) for name in wanted)]
        if naming:  # a title or a comment may name the columns too, so look on
            header = max(naming, key=lambda reading: len(reading.names))
        elif header:
            cells = dict(enumerate(_cells(line, header.separator)))
            if re.match(NUMBER_START, cells.get(_places(header.names, wanted[0])[0], "")):
                break
        worded = (
            [name for name in h.names if name[:1].isalpha() and len(name) < 60] for h in readings
        )
        words = max(words, *worded, key=len)
    if header:
        return header
    missing = next((name for name in wanted if not _places(words, name)), wanted[0])
    mend = suggestion(missing, words[:30]) if words else "It needs a header row."
    raise InputError(f"{path} has no column {missing!r}. {mend}")


def _cells(line: str, separator: str) -> list[str]:
    text = line[: csv.field_size_limit()].lstrip("\ufeff")
    return [
        cell.strip()
        for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    ]


class _Table:
    """The rows below the header, as text.

    DuckDB is told the layout. Left to guess, it drops surplus cells, and on short files it can
    take a damaged row for the header.
    """

    def __init__(
        self,
        path: Path,
        header: _Header,
        body: Path,
        database: duckdb.DuckDBPyConnection,
        wanted: Sequence[str],
    ) -> None:
        self.path, self.header, self.body, self.database = path, header, body, database
        width = len(self.header.names)
        cells = [f"c{index}" for index in range(width + 1)]  # one spare, to catch a surplus
        kept = ", ".join(
            f"trim({self._cell(name)}, $blank) AS {self._cell(name)}" for name in {*wanted}
        )
        try:
            database.execute(
                f"""CREATE TABLE cells AS
                SELECT {kept}, c{width - 1} IS NULL AS short, trim(c{width}, $blank) <> '' AS long
                FROM read_csv($file, auto_detect = false, header = false,
                    delim = $separator, quote = '"', escape = '"', nullstr = chr(10),
                    null_padding = true, parallel = false, columns = $columns)
                WHERE trim(concat({", ".join(cells)}), $blank) <> ''""",
                {
                    "file": str(body),
                    "blank": BLANK,
                    "separator": self.header.separator,
                    "columns": dict.fromkeys(cells, "VARCHAR"),
                },
            )
        except duckdb.Error as error:
            self._refuse_unparsed(error)
        if self._first("true") is None:
            raise InputError(f"{path} has no rows below its header.")
        self._refuse_any("short", f"it has fewer cells than the header's {width}.")
        self._refuse_any("long", f"it has more cells than the header's {width}.")

    def numbers(self, column: str) -> np.ndarray:
        cell = self._cell(column)
        number = f"replace(replace({cell}, ',', '.'), '\u2212', '-')"
        self._refuse_any(f"{cell} = ''", f"{column!r} is empty. Fill it in, or delete the row.")
        self._refuse_any(
            f"NOT regexp_full_match({number}, '{PLAIN_NUMBER}') "
            f"OR NOT isfinite(TRY_CAST({number} AS DOUBLE))",
            f"{column!r} is not a plain, finite number. Leave out units and thousands separators.",
        )
        if self._first(f"contains({cell}, ',')") is not None:
            self._refuse_any(
                f"contains({cell}, '.')",
                f"{column!r} has a point here and a comma in other rows. "
                "Use one decimal mark, and no thousands separator.",
            )
        # Semicolons go with decimal commas, and other separators with points.
        european = self.header.separator == ";" and len(self.header.names) > 1
        usual, other = (",", ".") if european else (".", ",")
        marked = f"contains({cell}, '{other}')"
        if self._first(f"{marked} AND NOT regexp_full_match({cell}, '{LIKE_THOUSANDS}')") is None:
            self._refuse_any(
                marked,
                f"the '{other}' in {column!r} could mark decimals or thousands. "
                f"Use '{usual}' for decimals, and no thousands separator.",
            )
        query = f"SELECT CAST({number} AS DOUBLE) AS value FROM cells"
        return np.asarray(self.database.execute(query).fetchnumpy()["value"])

    def _refuse_unparsed(self, error: duckdb.Error) -> NoReturn:
        found = re.search(r"Line: (\d+)", str(error))
        place = f", line {self.header.line + int(found[1])}" if found else ""
        if "Number of Columns" in str(error):
            problem = f"it has more cells than the header's {len(self.header.names)}."
        else:
            problem = "a quotation mark is unmatched, or the row is too long to read."
        raise InputError(f"{self.path}{place}: {problem}") from None

    def _cell(self, column: str) -> str:
        first, *others = _places(self.header.names, column)
        if others:
            raise InputError(f"{self.path} has several columns named {column!r}. Rename one.")
        return f"c{first}"

    def _first(self, condition: str) -> int | None:
        query = f"SELECT min(rowid) FROM cells WHERE {condition}"
        row: int | None = self.database.execute(query).fetchall()[0][0]
        return row

    def _refuse_any(self, condition: str, problem: str) -> None:
        """Refuse the first row that meets a condition, by its line in the user's file."""
        row = self._first(condition)
        if row is None:
            return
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
        raise InputError(f"{self.path}, line {line} ({shown[:80]!r}): {problem}")


def _places(names: list[str], wanted: str) -> list[int]:
    """Where a column stands. Letter case counts only where it tells two columns apart."""
    exact = [index for index, name in enumerate(names) if name == wanted]
    folded = wanted.strip().casefold()
    return exact or [index for index, name in enumerate(names) if name.casefold() == folded]
