"""The one reader and the one writer of tables. docs/tables.md gives their rules.

`open_table` gives a `Table` of any format, whose columns are read as Python values or as a matrix.
`read_rows` gives every line of a small table as strings, with any titles and comments.
`write_table` writes columns of labels beside a matrix. pyarrow is imported on first use.
"""

from fastvec.io.tables.in_memory import is_table
from fastvec.io.tables.opening import TABLE_SUFFIXES, TableSource, open_table, read_rows
from fastvec.io.tables.rows import Row
from fastvec.io.tables.table import Batch, ColumnKey, Table, find_column
from fastvec.io.tables.writing import FORMAT_OF_SUFFIX, Column, to_arrow, write_table

__all__ = [
    "FORMAT_OF_SUFFIX",
    "TABLE_SUFFIXES",
    "Batch",
    "Column",
    "ColumnKey",
    "Row",
    "Table",
    "TableSource",
    "find_column",
    "is_table",
    "open_table",
    "read_rows",
    "to_arrow",
    "write_table",
]
