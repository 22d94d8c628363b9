"""The one reader and the one writer of tables. docs/topics/tables.md gives their rules.

`opening.open_table` gives a `Table` of any format, whose columns are read as values or as a matrix.
`opening.read_rows` gives every line of a small table as strings, with any titles and comments.
`writing.write_table` writes columns of labels beside a matrix. pyarrow is imported on first use.
"""
