"""Loading a Parquet file's cells."""

import glob
from collections.abc import Iterable
from pathlib import Path

import duckdb

from tailwise.errors import InputError


class ParquetFile:
    decimal_mark = "."

    def __init__(self, path: Path, database: duckdb.DuckDBPyConnection) -> None:
        self.path = path
        self.rows = database.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False)
        self.names = self.rows.columns

    def load(self, database: duckdb.DuckDBPyConnection, kept: Iterable[int]) -> None:
        """Make the table `cells`, of text, so that every format passes the same checks."""
        cells = [f"coalesce(CAST(#{place + 1} AS VARCHAR), '') AS c{place}" for place in kept]
        self.rows.project(", ".join([*cells, "false AS short", "false AS long"])).create("cells")

    def refusal(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, row {row + 1}: {problem}")
