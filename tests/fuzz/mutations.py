"""Random damage to bytes, and to the values and arrays inside a `.fv` file."""

import bz2
import gzip
import io
import json
import lzma
import re
import struct
import zipfile
import zlib

import numpy as np
import safetensors.numpy

from fastvec.io.container import CHECKSUMS, DTYPES, write_checksummed, write_tensors

EDGES = [0, 1, 2, 3, 7, 16, 17, 64, 65, 255, 1000, 32_768, 32_769, 10**6]
EDGES += [2**bits - less for bits in (20, 30, 31, 32, 62, 63) for less in (0, 1)]
INTEGERS = [*EDGES, *(-n for n in EDGES), 10**30]
FLOATS = [0.0, -1.0, 0.5, 1e-45, 1e-300, 3e38, -3e38, 1e300, float("inf"), float("nan")]
STRINGS = ["", "x", "auto", "é", "\ud800", "\0", "O", "V0", "<U9", "(2,)f8", "words", "softmax"]
VALUES = [None, True, False, [], {}, [0], [[]], [None], ["x"], [2**31, 1], *STRINGS]
PIECES = [
    *(bytes([byte]) for byte in b" \t\r\n\0\"',;|.-+e_{}[]\\\x80\xc0\xe0\xf0\xff"),
    *(
        text.encode()
        for text in ["\ufeff", "\r\n", "e\u0301", "’", "\u00ad", "\u2028", "İ", "日本"]
    ),
    *b"nan inf 1e39 1e-400 1e99999999999999999999 .5 5. <unk> </s> null total \\ud800".split(),
    *[b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xff\xfe", b"9" * 25, b"0." + b"0" * 400 + b"1"],
]


def _random_size(rng, most):
    """Return a size up to `most`, which is usually small."""
    return rng.randint(0, min(most, 1 << rng.randrange(14)))


def mutate_bytes(data, rng):
    """Return the bytes with a few random edits: cuts, repeats, odd characters, extreme numbers."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        start = _random_size(rng, len(data)) if rng.random() < 0.3 else rng.randint(0, len(data))
        stop = start + _random_size(rng, len(data) - start)
        match rng.randrange(9):
            case 0:
                data[start : start + 1] = rng.randbytes(1)
            case 1:
                del data[start:stop]
            case 2:
                data = data[:start] if rng.random() < 0.7 else data[start:]
            case 3:
                place = rng.randint(0, len(data))
                data[place:place] = data[start:stop]
            case 4:
                data[start : start + rng.randrange(2)] = rng.choice(PIECES)
            case 5:
                data[start:start] = rng.choice([*PIECES, data[start:stop][:9]]) * _random_size(
                    rng, 9000
                )
            case 6:
                start, width = start & ~3, rng.choice([4, 8])
                number = rng.choice(INTEGERS) % 256**width
                data[start : start + width] = number.to_bytes(width, "little")
            case 7:
                data[start : start + 4] = struct.pack("<f", rng.choice([3e38, np.inf, np.nan]))
            case 8 if digits := re.compile(rb"\d+").search(data, start):
                data[slice(*digits.span())] = b"%d" % rng.choice(INTEGERS)
    return bytes(data)


def _zipped(data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("inside"), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def sometimes_packed(data, rng):
    """Compress one file in twenty, and damage the compressed bytes of half of those."""
    if rng.random() > 0.05:
        return data
    packers = lambda d: gzip.compress(d, mtime=0), lambda d: lzma.compress(d, preset=0)
    data = rng.choice([*packers, bz2.compress, _zipped])(data)
    return mutate_bytes(data, rng) if rng.random() < 0.5 else data


def mutate_container(data, rng):
    """Return a `.fv` file with random damage, usually to one of its values or arrays.

    Damaged bytes mostly break the JSON, so most cases keep it valid and reach what is inside. They
    also get right checksums, as a file that was made with ill will would have.
    """
    if rng.random() < 0.1:
        return mutate_bytes(data, rng)
    header, _ = _read_header(data)
    if rng.random() < 0.05:
        _mutate_value(header, rng)
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        return _with_header(data, len(text).to_bytes(8, "little") + text)
    arrays, state = _read_contents(data)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if not arrays or rng.random() < 0.4:
            _mutate_value(state, rng)
        elif rng.random() < 0.15:
            _change_length(arrays, rng)
        elif rng.random() < 0.05:
            *parents, leaf = (name := rng.choice(list(arrays))).split(".")
            del arrays[name]
            for holder, key in list(_json_slots(state)):
                if parents and key == parents[-1] and isinstance(holder[key], dict):
                    holder[key][leaf] = _any_value(rng)
        else:
            name = rng.choice(list(arrays))
            arrays[name] = _mutate_array(arrays[name], rng)
    return _with_contents(data, arrays, state)


def omissions(data):
    """Yield a `.fv` file without each of its values and arrays in turn, or with a null there."""
    arrays, state = _read_contents(data)
    for holder, key in list(_json_slots(state)):
        before, holder[key] = holder.copy(), None
        yield _with_contents(data, arrays, state)
        del holder[key]
        yield _with_contents(data, arrays, state)
        holder.clear()
        (holder.update if isinstance(holder, dict) else holder.extend)(before)
    for name in arrays:
        yield _with_contents(data, {key: arrays[key] for key in arrays if key != name}, state)


def _read_header(data):
    """Return a `.fv` file's header, and the offset at which it ends."""
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end]), end


def _read_contents(data):
    """Return a `.fv` file's arrays by name, and its JSON state."""
    state = json.loads(_read_header(data)[0]["__metadata__"]["state"])
    arrays = safetensors.numpy.load(data)
    arrays.pop(CHECKSUMS, None)
    return dict(sorted(arrays.items())), state


def with_header_checksum(data):
    """Return a `.fv` file whose header was edited, with the checksum of the new header."""
    return _with_header(data, data[: _read_header(data)[1]])


def _with_header(data, new):
    """Return a `.fv` file with the header `new`, and with the checksum of that header."""
    header, end = _read_header(data)
    body = bytearray(data[end:])
    if CHECKSUMS in header:
        struct.pack_into("<I", body, header[CHECKSUMS]["data_offsets"][0], zlib.crc32(new))
    return new + body


def _with_contents(data, arrays, state):
    """Return a `.fv` file like `data`, with other arrays and state."""
    file = io.BytesIO()
    header, _ = _read_header(data)
    write = write_checksummed if CHECKSUMS in header else write_tensors
    write(file, arrays, header["__metadata__"] | {"state": json.dumps(state)})
    return file.getvalue()


def _json_slots(tree):
    """Yield `(container, key)` for each value in JSON, taking the first three items of a list."""
    for key in tree if isinstance(tree, dict) else range(min(len(tree), 3)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _json_slots(tree[key])


def _any_value(rng):
    return json.loads(json.dumps(rng.choice(rng.choice([INTEGERS, FLOATS, VALUES]))))


def _mutate_value(tree, rng):
    """Delete or replace one value in a JSON tree, in place."""
    if not (places := list(_json_slots(tree))):
        return
    (holder, key), (other, other_key) = rng.choices(places, k=2)
    match rng.randrange(8), holder[key]:
        case 0, _:
            del holder[key]
        case 1, _:
            holder[key] = json.loads(json.dumps(other[other_key]))
        case 2 | 3 | 4, bool(old):
            holder[key] = not old
        case 2 | 3 | 4, int(old):
            holder[key] = rng.choice([old - 1, old + 1, rng.choice(EDGES)])
        case 2 | 3 | 4, float():
            holder[key] = rng.choice(FLOATS)
        case _:
            holder[key] = _any_value(rng)


def _change_length(arrays, rng):
    """Change one length wherever it occurs, so that the arrays still fit each other."""
    old = rng.choice([1, *(n for array in arrays.values() for n in array.shape)])
    new = rng.choice([0, 1, old + 1, max(old - 1, 0)])
    for name, array in arrays.items():
        arrays[name] = np.resize(array, [new if n == old else n for n in array.shape])


def _mutate_array(array, rng):
    """Return a copy of an array with another type, shape or order, or with extreme values."""
    array = array.copy()
    match rng.randrange(10):
        case 0:
            return array.astype(rng.choice(list(DTYPES.values())))
        case 1:
            return rng.choice([array.T, array.ravel(), array[None], np.zeros((), array.dtype)])
        case 2:
            return np.resize(array, [rng.choice([n, n, 0, 1, n + 1, n // 2]) for n in array.shape])
        case 3:
            return array.ravel()[::-1].reshape(array.shape)
        case _ if array.size:
            start = rng.randrange(array.size)
            places = rng.choice([start, start, start, -1, slice(start, None), slice(None)])
            choices = (
                FLOATS if array.dtype.kind == "f" else rng.choice([range(-2, 9), INTEGERS[:-1]])
            )
            array.reshape(-1)[places] = np.array(rng.choice(choices)).astype(array.dtype)
    return array
