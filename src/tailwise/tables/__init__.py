"""Reading users' tables as people really save them: CSV, TSV and the like, or Parquet."""

from tailwise.tables.columns import MissingColumnError
from tailwise.tables.table import Table, open_table, read_numbers

__all__ = ["MissingColumnError", "Table", "open_table", "read_numbers"]
