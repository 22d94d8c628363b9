"""Parses a pickle into arrays of numbered values, without making one Python object of it.

Nothing that the pickle names is imported or called, and no key is hashed. A container holds the
numbers of its items, so deep nesting, cycles and shared references cost nothing and are harmless.
The time and memory of parsing are linear in the number of opcodes.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memchr

from common.buffers cimport Buffer, append

# The kinds of value, and the meaning of the two fields that each value has.
cpdef enum Kind:
    NONE  # Value 0 is the only one.
    INTEGER  # the number; a bool is 0 or 1
    FLOAT  # the bits of the double
    TEXT  # the start and stop in the file of a string in UTF-8
    BYTES  # the same for bytes, or for a string of Python 2
    LIST  # also a tuple or a set
    DICT  # Its items are keys and values in turn.
    NAME  # a class or a function, whose items are its module and its name
    RECORD  # a call that is not made: its state, and a list of the callable and its arguments
    OTHER  # an integer of over 64 bits

ctypedef struct Fields:
    int64_t first
    int64_t second

ctypedef struct Item:
    int32_t container
    int32_t value


cdef inline Py_ssize_t count_ids(const Buffer* ids) noexcept nogil:
    return ids.size // sizeof(int32_t)


@cython.final
cdef class _Machine:
    """The stack machine of the pickle protocols 2 to 5."""

    cdef const uint8_t[::1] data
    cdef Py_ssize_t position
    cdef Buffer kinds, fields, items  # what is parsed
    cdef Buffer stack, marks, memo  # of int32

    def __dealloc__(self):
        free(self.kinds.data)
        free(self.fields.data)
        free(self.items.data)
        free(self.stack.data)
        free(self.marks.data)
        free(self.memo.data)

    cdef int fail(self) except -1 nogil:
        with gil:
            raise ValueError(f"its pickle is damaged at byte {self.position:,}")

    cdef Py_ssize_t skip(self, uint64_t size) except -1 nogil:
        """Move past `size` bytes, and return where they start."""
        if size > <uint64_t>(self.data.shape[0] - self.position):
            with gil:
                raise ValueError(f"its pickle is cut short at byte {self.data.shape[0]:,}")
        self.position += size
        return self.position - size

    cdef int64_t read_number(self, int size) except? -1 nogil:
        """Read up to 8 bytes as a little-endian number. Fewer than 8 have no sign."""
        cdef Py_ssize_t i, start = self.skip(size)
        cdef uint64_t number = 0
        for i in range(size):
            number |= <uint64_t>self.data[start + i] << 8 * i
        return <int64_t>number

    cdef int32_t add(self, uint8_t kind, int64_t first=0, int64_t second=0) except -1 nogil:
        """Add a value, and return its number."""
        cdef Fields fields = Fields(first, second)
        append(&self.fields, &fields, sizeof(fields))
        append(&self.kinds, &kind, 1)
        return self.kinds.size - 1

    cdef int push(self, int32_t value) except -1 nogil:
        return append(&self.stack, &value, sizeof(value))

    cdef int push_span(self, uint8_t kind, int length_bytes) except -1 nogil:
        """Push a string that follows its length."""
        cdef Py_ssize_t start = self.skip(self.read_number(length_bytes))
        return self.push(self.add(kind, start, self.position))

    cdef int push_line(self) except -1 nogil:
        """Push a string that a line end closes."""
        cdef Py_ssize_t start = self.position, length = self.data.shape[0] - start
        cdef const uint8_t* end = <const uint8_t*>memchr(&self.data[start], c"\n", length)
        self.skip((end - &self.data[start] if end else length) + 1)
        return self.push(self.add(TEXT, start, self.position - 1))

    cdef int push_signed(self, uint64_t size) except -1 nogil:
        """Push a little-endian integer of `size` bytes, in two's complement."""
        if size > 8:
            self.skip(size)
            return self.push(self.add(OTHER))
        cdef uint64_t number = self.read_number(size)
        if 0 < size < 8 and number >> (8 * size - 1):
            number -= <uint64_t>1 << 8 * size
        return self.push(self.add(INTEGER, <int64_t>number))

    cdef int push_float(self) except -1 nogil:
        cdef Py_ssize_t i, start = self.skip(8)
        cdef uint64_t bits = 0
        for i in range(8):
            bits = bits << 8 | self.data[start + i]
        return self.push(self.add(FLOAT, <int64_t>bits))

    cdef int32_t peek(self, Py_ssize_t depth) except -1 nogil:
        """Return the value on the stack that lies below `depth` others."""
        if depth >= count_ids(&self.stack):
            self.fail()
        return (<int32_t*>self.stack.data)[count_ids(&self.stack) - 1 - depth]

    cdef int32_t pop(self) except -1 nogil:
        cdef int32_t value = self.peek(0)
        self.stack.size -= sizeof(int32_t)
        return value

    cdef Py_ssize_t pop_mark(self) except -1 nogil:
        """Remove the last mark, and return the number of values on the stack above it."""
        if self.marks.size == 0:
            self.fail()
        self.marks.size -= sizeof(int32_t)
        cdef int32_t height = (<int32_t*>(self.marks.data + self.marks.size))[0]
        if height > count_ids(&self.stack):
            self.fail()
        return count_ids(&self.stack) - height

    cdef int32_t pop_into(self, int32_t container, Py_ssize_t n) except -1 nogil:
        """Move the top `n` values of the stack to the end of a container, and return that."""
        cdef Py_ssize_t depth
        cdef Item item
        for depth in range(n - 1, -1, -1):
            item = Item(container, self.peek(depth))
            append(&self.items, &item, sizeof(item))
        self.stack.size -= n * sizeof(int32_t)
        return container

    cdef int collect(self, uint8_t kind, Py_ssize_t n) except -1 nogil:
        """Replace the top `n` values of the stack with a new container of them."""
        return self.push(self.pop_into(self.add(kind), n))

    cdef int extend(self, uint8_t kind, Py_ssize_t n) except -1 nogil:
        """Move the top `n` values into the container below them, or into a subclass's record."""
        cdef int32_t container = self.peek(n)
        cdef uint8_t found = self.kinds.data[container]
        if (found != kind and found != RECORD) or (kind == DICT and n % 2):
            self.fail()
        return self.pop_into(container, n)

    cdef int push_record(self, Py_ssize_t n) except -1 nogil:
        """Replace a callable and its arguments, which are the top `n` values, with a record."""
        return self.push(self.add(RECORD, 0, self.pop_into(self.add(LIST), n)))

    cdef int set_state(self) except -1 nogil:
        cdef int32_t state = self.pop()
        cdef int32_t record = self.peek(0)
        if self.kinds.data[record] != RECORD:
            self.fail()
        (<Fields*>self.fields.data)[record].first = state
        return 0

    cdef int remember(self, Py_ssize_t index) except -1 nogil:
        """Store the top value in the memo. A writer numbers its entries in order, from 0 or 1."""
        cdef int32_t absent = -1
        if index > max(self.kinds.size, count_ids(&self.memo)):
            self.fail()
        while count_ids(&self.memo) <= index:
            append(&self.memo, &absent, sizeof(absent))
        (<int32_t*>self.memo.data)[index] = self.peek(0)
        return 0

    cdef int recall(self, Py_ssize_t index) except -1 nogil:
        if index >= count_ids(&self.memo) or (<int32_t*>self.memo.data)[index] < 0:
            self.fail()
        return self.push((<int32_t*>self.memo.data)[index])

    cdef int step(self) except -1 nogil:
        """Follow one opcode, and return whether it is the last."""
        cdef uint8_t opcode = self.data[self.skip(1)]
        cdef int32_t height
        if opcode == 0x94:  # MEMOIZE
            self.remember(count_ids(&self.memo))
        elif opcode in (c"q", c"r"):  # BINPUT, LONG_BINPUT
            self.remember(self.read_number(1 if opcode == c"q" else 4))
        elif opcode in (c"h", c"j"):  # BINGET, LONG_BINGET
            self.recall(self.read_number(1 if opcode == c"h" else 4))
        elif opcode in (0x8C, c"X", 0x8D):  # SHORT_BINUNICODE, BINUNICODE, BINUNICODE8
            self.push_span(TEXT, 1 if opcode == 0x8C else 4 if opcode == c"X" else 8)
        elif opcode in (c"C", c"U"):  # SHORT_BINBYTES, SHORT_BINSTRING
            self.push_span(BYTES, 1)
        elif opcode in (c"B", c"T"):  # BINBYTES, BINSTRING
            self.push_span(BYTES, 4)
        elif opcode in (0x8E, 0x96):  # BINBYTES8, BYTEARRAY8
            self.push_span(BYTES, 8)
        elif opcode in (c"K", c"M"):  # BININT1, BININT2
            self.push(self.add(INTEGER, self.read_number(1 if opcode == c"K" else 2)))
        elif opcode == c"J":  # BININT
            self.push_signed(4)
        elif opcode in (0x8A, 0x8B):  # LONG1, LONG4
            self.push_signed(self.read_number(1 if opcode == 0x8A else 4))
        elif opcode == c"I":  # INT
            self.push_decimal()
        elif opcode in (0x88, 0x89):  # NEWTRUE, NEWFALSE
            self.push(self.add(INTEGER, opcode == 0x88))
        elif opcode == c"G":  # BINFLOAT
            self.push_float()
        elif opcode == c"N":  # NONE
            self.push(0)
        elif opcode == c"(":  # MARK
            height = count_ids(&self.stack)
            append(&self.marks, &height, sizeof(height))
        elif opcode in (c"]", c")", 0x8F):  # EMPTY_LIST, EMPTY_TUPLE, EMPTY_SET
            self.collect(LIST, 0)
        elif opcode in (0x85, 0x86, 0x87):  # TUPLE1, TUPLE2, TUPLE3
            self.collect(LIST, opcode - 0x84)
        elif opcode in (c"t", 0x91):  # TUPLE, FROZENSET
            self.collect(LIST, self.pop_mark())
        elif opcode == c"}":  # EMPTY_DICT
            self.collect(DICT, 0)
        elif opcode in (c"a", c"e", 0x90):  # APPEND, APPENDS, ADDITEMS
            self.extend(LIST, 1 if opcode == c"a" else self.pop_mark())
        elif opcode in (c"s", c"u"):  # SETITEM, SETITEMS
            self.extend(DICT, 2 if opcode == c"s" else self.pop_mark())
        elif opcode == c"c":  # GLOBAL
            self.push_line()
            self.push_line()
            self.collect(NAME, 2)
        elif opcode == 0x93:  # STACK_GLOBAL
            self.collect(NAME, 2)
        elif opcode in (c"R", 0x81, 0x92):  # REDUCE, NEWOBJ, NEWOBJ_EX
            self.push_record(3 if opcode == 0x92 else 2)
        elif opcode == c"o":  # OBJ, for an old-style class of Python 2
            self.push_record(self.pop_mark())
        elif opcode == c"b":  # BUILD
            self.set_state()
        elif opcode == c"0":  # POP
            self.pop()
        elif opcode == c"1":  # POP_MARK
            self.stack.size -= self.pop_mark() * sizeof(int32_t)
        elif opcode in (0x80, 0x95):  # PROTO, FRAME
            self.skip(1 if opcode == 0x80 else 8)
        elif opcode != c".":  # STOP
            self.fail()
        return opcode == c"."

    cdef int push_decimal(self) except -1 nogil:
        """Push a line of digits, which is how Python 2 writes an `int` of over 32 bits."""
        self.push_line()
        cdef Fields line = (<Fields*>self.fields.data)[self.pop()]
        cdef bint is_negative = self.data[line.first] == c"-"
        cdef uint64_t number = 0
        cdef Py_ssize_t i
        for i in range(line.first + is_negative, line.second):
            if not c"0" <= self.data[i] <= c"9":
                self.fail()
            number = 10 * number + (self.data[i] - c"0")
        return self.push(self.add(INTEGER, <int64_t>(-number if is_negative else number)))


cdef object take_array(Buffer* buffer, dtype):
    """Return a buffer's bytes as an array, and free the buffer."""
    array = np.frombuffer(buffer.data[:buffer.size] if buffer.size else b"", dtype)
    free(buffer.data)
    buffer[0] = Buffer(NULL, 0, 0)
    return array


def parse(const uint8_t[::1] data, Py_ssize_t max_opcodes):
    """Return `(root, kinds, fields, offsets, items)`, where `root` is the pickled value's number.

    Value `i` has the kind `kinds[i]`, the two `fields[i]`, and `items[offsets[i]:offsets[i + 1]]`.
    """
    if max_opcodes > 1 << 29:  # An opcode adds up to three values, whose numbers have 32 bits.
        raise ValueError("max_opcodes is too large")
    cdef _Machine machine = _Machine()
    cdef Py_ssize_t i, n_opcodes = 0
    machine.data = data
    machine.add(NONE)
    with nogil:
        while n_opcodes < max_opcodes and not machine.step():
            n_opcodes += 1
    if n_opcodes >= max_opcodes:
        raise ValueError(f"its pickle has over {max_opcodes:,} opcodes, which is the limit here")
    root = machine.pop()

    # Sort the items by their containers, by counting. The first pass leaves each container's end.
    cdef const Item* unsorted = <Item*>machine.items.data
    cdef Py_ssize_t n_items = machine.items.size // sizeof(Item)
    all_offsets = np.zeros(machine.kinds.size + 1, np.int32)
    all_items = np.empty(n_items, np.int32)
    cdef int32_t[::1] offsets = all_offsets, items = all_items
    with nogil:
        for i in range(n_items):
            offsets[unsorted[i].container] += 1
        for i in range(machine.kinds.size):
            offsets[i + 1] += offsets[i]
        for i in range(n_items - 1, -1, -1):
            offsets[unsorted[i].container] -= 1
            items[offsets[unsorted[i].container]] = unsorted[i].value
    kinds = take_array(&machine.kinds, np.uint8)
    fields = take_array(&machine.fields, np.int64).reshape(-1, 2)
    return root, kinds, fields, all_offsets, all_items
