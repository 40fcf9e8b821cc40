"""Reading users' tables as people really save them."""

import contextlib
import csv
import dataclasses
import itertools
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import duckdb
import numpy as np

from tailwise.errors import InputError, suggestion

SEPARATORS = ";\t,|"
HEADER_WITHIN = 200
"""Lines that are searched for the header."""
PLAIN_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
LIKE_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"


@dataclasses.dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    names: list[str]


def read_numbers(
    path: str | Path, columns: Sequence[str], *, encoding: str | None = None
) -> list[np.ndarray]:
    """The named columns of a text table, as float64 arrays.

    The header is the first line that names all the columns, in any letter case; what stands above
    it is skipped, and so are empty rows. Any other row that cannot be read is refused by its line.
    """
    with _normalised(Path(path), encoding) as copy, duckdb.connect() as database:
        table = _Table(Path(path), copy, database, columns)
        return [table.numbers(column) for column in columns]


@contextlib.contextmanager
def _normalised(path: Path, encoding: str | None) -> Iterator[Path]:
    """A copy in UTF-8 with plain line ends, under a name that DuckDB cannot take for a pattern."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        try:
            with (
                path.open(encoding=encoding or "utf-8-sig") as source,
                copy.open("w", encoding="utf-8", newline="\n") as target,
            ):
                shutil.copyfileobj(source, target)
        except UnicodeError:
            raise InputError(
                f"{path} is not {encoding or 'UTF-8'} text. Save it as CSV in UTF-8, or name its "
                "encoding, as in --encoding windows-1252 or --encoding utf-16."
            ) from None
        except (OSError, LookupError) as error:
            raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}.") from None
        yield copy


class _Table:
    """The rows below the header, as text.

    DuckDB is told the layout. Left to guess, it drops surplus cells, and on short files it can
    take a damaged row for the header.
    """

    def __init__(
        self, path: Path, copy: Path, database: duckdb.DuckDBPyConnection, wanted: Sequence[str]
    ) -> None:
        self.path, self.copy, self.database = path, copy, database
        self.header = self._find_header(wanted)
        width = len(self.header.names)
        cells = [f"c{index}" for index in range(width + 1)]  # one spare, to catch a surplus
        kept = ", ".join(f"trim({self._cell(name)}) AS {self._cell(name)}" for name in {*wanted})
        try:
            database.execute(
                f"""CREATE TABLE cells AS
                SELECT {kept}, c{width - 1} IS NULL AS short, trim(c{width}) <> '' AS long
                FROM read_csv($file, auto_detect = false, header = false, skip = $skip,
                    delim = $separator, quote = '"', escape = '"', nullstr = chr(10),
                    null_padding = true, parallel = false, columns = $columns)
                WHERE trim(concat({", ".join(cells)}), ' ' || chr(9)) <> ''""",
                {
                    "file": str(copy),
                    "skip": self.header.line,
                    "separator": self.header.separator,
                    "columns": dict.fromkeys(cells, "VARCHAR"),
                },
            )
        except duckdb.Error as error:
            reason = " ".join(str(error).split("Possible")[0].split(":", 1)[-1].split())
            raise InputError(f"cannot read {path}: {reason[:300]}") from None
        if self._first("true") is None:
            raise InputError(f"{path} has no rows below its header.")
        self._refuse_any("short", f"it has fewer cells than the header's {width}.")
        self._refuse_any("long", f"it has more cells than the header's {width}.")

    def numbers(self, column: str) -> np.ndarray:
        cell = self._cell(column)
        comma = f"contains({cell}, ',')"
        number = f"replace(replace({cell}, ',', '.'), '\u2212', '-')"
        self._refuse_any(f"{cell} = ''", f"{column!r} is empty. Fill it in, or delete the row.")
        self._refuse_any(
            f"NOT regexp_full_match({number}, '{PLAIN_NUMBER}') "
            f"OR NOT isfinite(TRY_CAST({number} AS DOUBLE))",
            f"{column!r} is not a plain, finite number.",
        )
        if self._first(comma) is not None:
            self._refuse_any(
                f"contains({cell}, '.')",
                f"{column!r} has a point here and a comma in other rows. "
                "Use one decimal mark, and no thousands separator.",
            )
            european = self.header.separator == ";" and len(self.header.names) > 1
            decimal = f"{comma} AND NOT regexp_full_match({cell}, '{LIKE_THOUSANDS}')"
            if not european and self._first(decimal) is None:
                self._refuse_any(
                    comma,
                    f"the comma in {column!r} could mark decimals or thousands. "
                    "Use a decimal point, and no thousands separator.",
                )
        query = f"SELECT CAST({number} AS DOUBLE) AS value FROM cells"
        return np.asarray(self.database.execute(query).fetchnumpy()["value"])

    def _find_header(self, wanted: Sequence[str]) -> _Header:
        with self.copy.open(encoding="utf-8-sig") as text:
            lines = [
                line[: csv.field_size_limit()] for line in itertools.islice(text, HEADER_WITHIN)
            ]
        candidates = [
            _Header(number, separator, [name.strip() for name in names])
            for number, line in enumerate(lines, start=1)
            for separator in SEPARATORS
            for names in csv.reader([line], delimiter=separator, skipinitialspace=True)
        ]
        matches = [h for h in candidates if all(_places(h.names, name) for name in wanted)]
        if not matches:
            self._refuse_missing(candidates, wanted)
        # A title may be just the column's name, so the line with the most names wins.
        return max(matches, key=lambda header: sum(map(bool, header.names)))

    def _refuse_missing(self, candidates: list[_Header], wanted: Sequence[str]) -> NoReturn:
        worded = [
            [name for name in header.names if name[:1].isalpha() and len(name) < 60]
            for header in candidates
        ]
        names = max(worded, key=len, default=[])
        missing = next((name for name in wanted if not _places(names, name)), wanted[0])
        mend = suggestion(missing, names[:30]) if names else "It needs a header row."
        raise InputError(f"{self.path} has no column {missing!r}. {mend}")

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
        with self.copy.open(encoding="utf-8") as text:
            body = itertools.islice(text, self.header.line, None)
            reader = csv.reader(body, delimiter=self.header.separator)
            filled = (cells for cells in reader if "".join(cells).strip(" \t"))
            shown = self.header.separator.join(next(itertools.islice(filled, row, None), []))
        line = self.header.line + reader.line_num
        raise InputError(f"{self.path}, line {line} ({shown[:80]!r}): {problem}")


def _places(names: list[str], wanted: str) -> list[int]:
    """Where a column stands. Letter case counts only where it tells two columns apart."""
    exact = [index for index, name in enumerate(names) if name == wanted]
    folded = wanted.strip().casefold()
    return exact or [index for index, name in enumerate(names) if name.casefold() == folded]
