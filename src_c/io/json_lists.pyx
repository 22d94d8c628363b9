"""Cuts the long lists of tokens out of a `tokenizer.json`, and packs them in arrays.

Python's `json` would make objects for each token and merge, which takes longer than all else that a
model's first answer needs. It still parses, and checks, the short remainder.

Every scan here stops at a zero byte, with which Python ends all `bytes`.
"""

import numpy as np

cimport cython
from cpython.conversion cimport PyOS_string_to_double
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport free

from common.buffers cimport Buffer, append, as_bytes, reserve

cdef enum:
    MAX_EXACT_DIGITS = 15  # A double holds any integer of so many digits.

cdef const char* ESCAPES = b'"\\/bfnrt'
cdef const char* ESCAPED = b'"\\/\b\f\n\r\t'


@cython.final
@cython.internal
cdef class Scanner:
    """Reads JSON from `cursor` on, and appends the strings and numbers to its buffers."""

    cdef bytes data
    cdef const uint8_t* cursor
    cdef Buffer text
    cdef Buffer ends  # of each string in `text`
    cdef Buffer numbers

    def __cinit__(self, bytes data not None):
        self.data = data
        self.cursor = data

    def __dealloc__(self):
        free(self.text.data)
        free(self.ends.data)
        free(self.numbers.data)

    cdef inline Py_ssize_t position(self) noexcept:
        return self.cursor - <const uint8_t*>self.data

    cdef int refuse(self, str wanted) except -1:
        raise ValueError(f"expected {wanted} at byte {self.position():,}")

    cdef inline uint8_t peek(self) noexcept:
        """Pass over white space, and return the next byte."""
        while self.cursor[0] in b" \n\r\t":
            self.cursor += 1
        return self.cursor[0]

    cdef inline bint accept(self, uint8_t mark) noexcept:
        """Pass over a mark if it comes next, and return whether it did."""
        if self.peek() != mark:
            return False
        self.cursor += 1
        return True

    cdef inline int expect(self, uint8_t mark) except -1:
        return 0 if self.accept(mark) else self.refuse(repr(chr(mark)))

    cdef int read_code_unit(self) except -1:
        """Read the four hexadecimal digits of an escape."""
        cdef int code = 0
        cdef uint8_t digit
        for _ in range(4):
            digit = self.cursor[0]
            if c"0" <= digit <= c"9":
                code = 16 * code + digit - c"0"
            elif c"a" <= digit | 0x20 <= c"f":
                code = 16 * code + (digit | 0x20) - c"a" + 10
            else:
                self.refuse("a hexadecimal digit")
            self.cursor += 1
        return code

    cdef int read_escape(self) except -1:
        """Append the character that follows a backslash. Half of a character is not UTF-8."""
        cdef int i, low
        cdef uint32_t code
        for i in range(8):
            if self.cursor[0] == ESCAPES[i]:
                self.cursor += 1
                return append(&self.text, ESCAPED + i, 1)
        if self.cursor[0] != c"u":
            self.refuse("an escape")
        self.cursor += 1
        code = self.read_code_unit()
        if code >> 10 == 0xD800 >> 10 and self.cursor[0] == c"\\" and self.cursor[1] == c"u":
            self.cursor += 2
            low = self.read_code_unit()
            if low >> 10 != 0xDC00 >> 10:
                self.refuse("the second half of a character")
            code = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF)
        cdef bytes encoded = chr(code).encode("utf-8", "surrogatepass")
        return append(&self.text, <char*>encoded, len(encoded))

    cdef int read_string(self) except -1:
        cdef const uint8_t* start
        self.expect(c'"')
        # The caller checks all strings together, which would miss a character cut in two.
        if self.cursor[0] & 0xC0 == 0x80:
            self.refuse("UTF-8")
        while True:
            start = self.cursor
            while self.cursor[0] >= c" " and self.cursor[0] not in b'"\\':
                self.cursor += 1
            append(&self.text, start, self.cursor - start)
            if self.cursor[0] < c" ":
                self.refuse("the end of a string")
            self.cursor += 1
            if (self.cursor - 1)[0] == c'"':
                break
            self.read_escape()
        (<int64_t*>reserve(&self.ends, sizeof(int64_t)))[0] = self.text.size
        self.ends.size += sizeof(int64_t)
        return 0

    cdef inline double read_digits(self) except -1:
        """Return the value of one or more digits."""
        cdef double value = 0
        if not c"0" <= self.cursor[0] <= c"9":
            self.refuse("a digit")
        while c"0" <= self.cursor[0] <= c"9":
            value = 10 * value + (self.cursor[0] - c"0")
            self.cursor += 1
        return value

    cdef int read_number(self) except -1:
        """Append a number. Most are ids, which need none of the work of rounding."""
        cdef bint is_id = self.peek() != c"-"
        cdef const uint8_t* start = self.cursor
        cdef char* end
        cdef double number = 0
        self.cursor += not is_id
        if self.cursor[0] == c"0":  # JSON allows no digit after a leading zero.
            self.cursor += 1
        else:
            number = self.read_digits()
        if self.cursor[0] == c".":
            is_id = False
            self.cursor += 1
            self.read_digits()
        if self.cursor[0] in b"eE":
            is_id = False
            self.cursor += 1 + (self.cursor[1] in b"+-")
            self.read_digits()
        if not is_id or self.cursor - start > MAX_EXACT_DIGITS:
            number = PyOS_string_to_double(<const char*>start, &end, NULL)
        return append(&self.numbers, &number, sizeof(number))

    cdef int read_item(self, bint is_member) except -1:
        """Read `"a": 1` if it is an object's member, and else `"a"`, `["a", "b"]` or `["a", 1]`."""
        if is_member:
            self.read_string()
            self.expect(c":")
            return self.read_number()
        if not self.accept(c"["):
            return self.read_string()
        self.read_string()
        self.expect(c",")
        if self.peek() == c'"':
            self.read_string()
        else:
            self.read_number()
        return self.expect(c"]")

    cdef tuple read_list(self):
        """Read an object or an array, and return what `cut_lists` gives for one."""
        cdef bint is_object = self.peek() == c"{"
        cdef uint8_t closing = c"}" if is_object else c"]"
        cdef Py_ssize_t n_items = 0
        cdef int64_t zero = 0
        self.cursor += 1
        self.text.size = self.ends.size = self.numbers.size = 0
        append(&self.ends, &zero, sizeof(zero))
        while not self.accept(closing):
            if n_items:
                self.expect(c",")
            self.read_item(is_object)
            n_items += 1
        return (
            n_items,
            np.frombuffer(as_bytes(&self.text), np.uint8),
            np.frombuffer(as_bytes(&self.ends), np.int64),
            np.frombuffer(as_bytes(&self.numbers), np.float64),
        )


def cut_lists(bytes data not None, bytes holder not None, list names not None):
    """Return `(rest, lists)` for UTF-8 JSON whose member `holder` has lists with these `names`.

    `rest` is the JSON with those objects or arrays emptied. `lists` has, for each name that was
    found, `(n_items, text, offsets, numbers)`: its strings as packed keys, and its numbers.
    """
    cdef Scanner scanner = Scanner(data)
    cdef Py_ssize_t depth = 0, kept_from = 0
    cdef uint8_t mark
    outer_name = name = None
    lists = {}
    rest = []
    while scanner.peek():
        mark = scanner.peek()
        if mark == c'"':
            scanner.text.size = scanner.ends.size = 0
            scanner.read_string()
            name = as_bytes(&scanner.text) if depth <= 2 and scanner.accept(c":") else None
            if depth == 1:
                outer_name = name
                if name == holder:  # Of two members with one name, the later counts.
                    lists.clear()
        elif mark in b"{[" and depth == 2 and outer_name == holder and name in names:
            rest.append(data[kept_from:scanner.position() + 1])
            lists[name] = scanner.read_list()
            kept_from = scanner.position() - 1
        else:
            depth += (mark in b"{[") - (mark in b"}]")
            scanner.cursor += 1
    return b"".join([*rest, data[kept_from:]]), lists
