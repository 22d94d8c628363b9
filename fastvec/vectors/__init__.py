"""Sets of vectors, and all that can be asked of them.

`Vectors` is keys, a storage that holds a row for each key, and an index that searches the rows.
`mapping.py` has the look-ups and transformations, and `vectors.py` adds the queries and files. The
modules of this package share the private members of `Vectors`; all others use `internal.py`.
"""
