"""A table's columns as numbers, labels or flags."""

import contextlib
import re
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import numpy as np

from tailwise.errors import InputError
from tailwise.tables.columns import Column, locate
from tailwise.tables.parquet import ParquetFile
from tailwise.tables.text import BLANK, TextFile

PLAIN_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
LIKE_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
FLAGS = {
    "true": "false", "t": "f", "yes": "no", "y": "n", "1": "0", "1.0": "0.0", "1,0": "0,0",
    # As Excel writes them in other languages.
    "wahr": "falsch", "vrai": "faux", "verdadero": "falso", "verdadeiro": "falso", "vero": "falso",
    "waar": "onwaar", "sant": "falskt", "sand": "falsk", "sann": "usann", "tosi": "epätosi",
    "prawda": "fałsz", "pravda": "nepravda", "igaz": "hamis", "истина": "ложь",
}  # fmt: skip
"""Each word for true, with its word for false."""
WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".xlsb", ".ods", ".numbers")
EMPTY = "is empty. Fill it in, or delete the row."
MOST_LABELS = 2_000_000


class Table:
    """The rows below the header. A row that cannot be read is refused by its line."""

    def __init__(
        self,
        file: TextFile | ParquetFile,
        database: duckdb.DuckDBPyConnection,
        places: dict[str, int],
    ) -> None:
        self._file, self._database = file, database
        self._cells = {name: f"c{place}" for name, place in places.items()}
        self._names = {name: file.names[place] for name, place in places.items()}
        file.load(database, set(places.values()))
        if self._first("true") is None:
            raise InputError(f"{file.path} has no rows below its header.")
        for fault, amount in (("short", "fewer"), ("long", "more")):
            if (row := self._first(fault)) is not None:
                problem = f"it has {amount} cells than the header's {len(file.names)}."
                raise file.refusal(row, problem)

    def __contains__(self, column: str) -> bool:
        return column in self._cells

    def numbers(self, column: str) -> np.ndarray:
        """A column as float64."""
        cell = self._cells[column]
        if self._file.decimal_mark == ".":  # most columns need none of the slower checks
            cast = f"coalesce(TRY_CAST({cell} AS DOUBLE), 'NaN'::DOUBLE)"
            values = self._fetch(f"if(contains({cell}, '_'), 'NaN'::DOUBLE, {cast})")
            if np.isfinite(values).all():
                return values
        cell = f"trim({cell}, '{BLANK}')"
        number = f"replace(replace({cell}, ',', '.'), '\u2212', '-')"
        self._refuse_any(column, f"{cell} = ''", EMPTY)
        self._refuse_any(
            column,
            f"NOT regexp_full_match({number}, '{PLAIN_NUMBER}') "
            f"OR NOT isfinite(TRY_CAST({number} AS DOUBLE))",
            "is not a plain, finite number. Leave out units and thousands separators.",
        )
        self._refuse_unclear_marks(column, cell)
        return self._fetch(f"CAST({number} AS DOUBLE)")

    def labels(
        self, *columns: str, unused: np.ndarray | None = None
    ) -> tuple[tuple[str, ...], list[np.ndarray]]:
        """The labels that some columns share, and each column as indices into them.

        Labels are text. They come in numerical order if all are numbers, and otherwise in the
        order of their first use. Rows marked `unused` get -1 in the last column, whatever it holds.
        """
        if numbered := self._numbered(columns, unused):
            return numbered
        coded = [self._coded(column) for column in columns]
        if unused is not None:
            texts, codes = coded[-1]
            used = np.bincount(codes[~unused], minlength=len(texts)) > 0
            texts = [text if wanted else "" for text, wanted in zip(texts, used, strict=True)]
            coded[-1] = [*texts, ""], np.where(unused, len(texts), codes)
        labels, index = _ordered([text for texts, _ in coded for text in texts if text])
        indices = [
            np.array([index.get(text, -1) for text in texts], np.int32)[codes]
            for texts, codes in coded
        ]
        for column, found in zip(columns, indices, strict=True):
            excused = unused if unused is not None and column == columns[-1] else False
            self.refuse(column, (found < 0) & np.logical_not(excused), EMPTY)
        return labels, indices

    def flags(self, column: str) -> np.ndarray:
        """A column of true and false, yes and no, or 1 and 0. If no cell is false, empty is."""
        texts, codes = self._coded(column)
        words = [text.lower() for text in texts]
        true, false, empty = (np.isin(words, list(kind)) for kind in (FLAGS, FLAGS.values(), [""]))
        self.refuse(column, ~(true | false | empty)[codes], "must be true or false, or 1 or 0.")
        if false.any():
            problem = "is empty here and false in other rows, so this one is unknown. Fill it in."
            self.refuse(column, empty[codes], problem)
        return true[codes]

    def refuse(self, column: str, rows: np.ndarray, problem: str) -> None:
        """Refuse the first of the rows that are marked, if any is. `problem` follows the column's
        name, as the file spells it."""
        if rows.any():
            raise self._refusal(column, int(rows.argmax()), problem)

    def _numbered(
        self, columns: Sequence[str], unused: np.ndarray | None
    ) -> tuple[tuple[str, ...], list[np.ndarray]] | None:
        """`labels` if all are small whole numbers, plainly written. Those need no dictionary."""
        found = []
        for cell in map(self._cells.get, columns):
            number = f"TRY_CAST({cell} AS INTEGER)"
            plain = f"if(CAST({number} AS VARCHAR) = {cell}, {number}, -1)"
            if self._fetch(plain, "LIMIT 1000").max() < 0:
                return None
            found.append(self._fetch(plain))
        used = found if unused is None else [*found[:-1], found[-1][~unused]]
        if any(((numbers < 0) | (numbers >= MOST_LABELS)).any() for numbers in used):
            return None
        present = np.zeros(max(numbers.max(initial=0) for numbers in used) + 1, bool)
        for numbers in used:
            present[numbers] = True
        index = present.cumsum(dtype=np.int32) - 1
        indices = [index.take(numbers, mode="clip") for numbers in found]
        if unused is not None:
            indices[-1][unused] = -1
        return tuple(map(str, np.flatnonzero(present).tolist())), indices

    def _coded(self, column: str) -> tuple[list[str], np.ndarray]:
        """A column's distinct texts in the order of their first use, and each row's index."""
        cell, run = self._cells[column], self._database.execute
        run(
            f"""CREATE OR REPLACE TABLE texts AS
            SELECT {cell} AS text FROM cells GROUP BY {cell} ORDER BY min(rowid)"""
        )
        if run("SELECT count(*) FROM texts").fetchall()[0][0] > MOST_LABELS:
            raise InputError(
                f"{self._file.path}: {self._names[column]!r} has over {MOST_LABELS:,} different "
                "labels, which is the limit. If it holds measurements, group them into ranges."
            )
        run("CREATE OR REPLACE TYPE label AS ENUM (SELECT text FROM texts)")
        texts = run("SELECT enum_range(NULL::label)").fetchall()[0][0]
        codes = self._fetch(f"CAST(enum_code(CAST({cell} AS label)) AS INTEGER)")
        return [unicodedata.normalize("NFC", text.strip(BLANK)) for text in texts], codes

    def _refuse_unclear_marks(self, column: str, cell: str) -> None:
        if self._first(f"contains({cell}, ',')") is not None:
            self._refuse_any(
                column,
                f"contains({cell}, '.')",
                "has a point here and a comma in other rows. "
                "Use one decimal mark, and no thousands separator.",
            )
        usual = self._file.decimal_mark
        other = "." if usual == "," else ","
        marked = f"contains({cell}, '{other}')"
        if self._first(f"{marked} AND NOT regexp_full_match({cell}, '{LIKE_THOUSANDS}')") is None:
            self._refuse_any(
                column,
                marked,
                f"has a '{other}' that could mark decimals or thousands. "
                f"Use '{usual}' for decimals, and no thousands separator.",
            )

    def _fetch(self, expression: str, limit: str = "") -> np.ndarray:
        query = f"SELECT {expression} AS value FROM cells {limit}"
        return np.asarray(self._database.execute(query).fetchnumpy()["value"])

    def _first(self, condition: str) -> int | None:
        query = f"SELECT min(rowid) FROM cells WHERE {condition}"
        row: int | None = self._database.execute(query).fetchall()[0][0]
        return row

    def _refuse_any(self, column: str, condition: str, problem: str) -> None:
        row = self._first(condition)
        if row is not None:
            raise self._refusal(column, row, problem)

    def _refusal(self, column: str, row: int, problem: str) -> InputError:
        return self._file.refusal(row, f"{self._names[column]!r} {problem}")


@contextlib.contextmanager
def open_table(
    path: str | Path,
    columns: Sequence[Column],
    optional: Sequence[Column] = (),
    *,
    encoding: str | None = None,
) -> Iterator[Table]:
    """Load some columns of a table. The first of `columns` must hold numbers.

    In a text file, the header is the last line above the numbers that names all the columns, in
    any letter case. What stands above it is skipped, and so are empty rows.
    """
    path = Path(path)
    if path.suffix.lower() in WORKBOOKS:
        raise InputError(f"{path} is a spreadsheet workbook. Save the sheet as CSV, and give that.")
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={"temp_directory": folder}) as database,
    ):
        database.execute("SET enable_progress_bar = false")
        try:
            file = (
                ParquetFile(path, database)
                if path.suffix.lower() in (".parquet", ".pq")
                else TextFile(path, encoding, columns, Path(folder, "body.csv"))
            )
            table = Table(file, database, locate(path, file.names, columns, optional))
        except duckdb.Error as error:
            raise InputError(f"cannot read {path}: {str(error).splitlines()[0]}") from None
        yield table


def read_numbers(
    path: str | Path, columns: Sequence[str], *, encoding: str | None = None
) -> list[np.ndarray]:
    """The named columns of a table, as float64 arrays."""
    with open_table(path, columns, encoding=encoding) as table:
        return [table.numbers(column) for column in columns]


def _ordered(texts: list[str]) -> tuple[tuple[str, ...], dict[str, int]]:
    """The distinct labels in order, and each text's index among them."""
    spelled = {text: text for text in texts}
    whole = [re.fullmatch(r"(-?\d+)([.,]0+)?", text) for text in spelled]
    if all(whole) and any(match and not match[2] for match in whole):
        # A data frame writes 1 as 1.0 in any column that has a gap.
        spelled = {match[0]: match[1] for match in whole if match}
    labels = list(dict.fromkeys(spelled.values()))
    if all(re.fullmatch(PLAIN_NUMBER, label) for label in labels):
        labels.sort(key=float)
    index = {label: place for place, label in enumerate(labels)}
    return tuple(labels), {text: index[label] for text, label in spelled.items()}
