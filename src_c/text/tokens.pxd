# An encoded corpus is one array of int32: word ids, commonest first, and a mark after each line.
cdef enum:
    LINE_END = -1
    ABSENT = -2  # a token that a fixed vocabulary lacks
