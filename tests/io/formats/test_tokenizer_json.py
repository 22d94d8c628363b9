"""The reader of a tokenizer's lists, with Python's `json` as the reference."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastvec.core.keys import unpack
from fastvec.io.formats.tokenizer_json import parse_tokenizer_json

TEXTS = st.text(max_size=6) | st.text('"\\/\b\f\n\r\t{}[]:, é𝄞', max_size=6)
NUMBERS = st.integers(-(10**20), 10**20) | st.floats(allow_nan=False, allow_infinity=False)
ITEMS = TEXTS | st.tuples(TEXTS, TEXTS | NUMBERS).map(list)
LISTS = st.dictionaries(TEXTS, NUMBERS, max_size=5) | st.lists(ITEMS, max_size=5)
NAMES = st.sampled_from(["model", "vocab", "merges", "type"])
OTHERS = st.recursive(
    NAMES | TEXTS | NUMBERS | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
MODELS = st.fixed_dictionaries({}, optional={"a": OTHERS, "vocab": LISTS, "merges": LISTS})
DOCUMENTS = st.fixed_dictionaries({"a": OTHERS, "model": MODELS, "vocab": OTHERS})
SAMPLE = (
    r'{"a": ["model"], "model": {"vocab": {"é\n": 0, "\ud834\udd1e": 10, "b": -1.5e+3},'
    r' "merges": [["a", "\u00e9"], "b c", ["d", 0.25]], "b": {"vocab": [1]}}}'
)


def assert_reads_as_json_does(data):
    content = parse_tokenizer_json(data, "t.json")
    expected = json.loads(data)
    for name, packed in ("vocab", content.vocabulary), ("merges", content.merges):
        model = expected.get("model", {})
        items = model.get(name, [])
        if name in model:
            model[name] = type(items)()
        pairs = items.items() if isinstance(items, dict) else items
        parts = [part for item in pairs for part in ([item] if isinstance(item, str) else item)]
        assert packed.n_items == len(items)
        strings = [part.encode(errors="surrogatepass") for part in parts if isinstance(part, str)]
        bounds = zip(packed.offsets[:-1], packed.offsets[1:], strict=True)
        assert [packed.text[start:stop].tobytes() for start, stop in bounds] == strings
        assert packed.numbers.tolist() == [float(x) for x in parts if not isinstance(x, str)]
    assert content.document == expected


@settings(max_examples=150, deadline=None)
@given(DOCUMENTS, st.booleans(), st.sampled_from([None, 0, "\t"]))
def test_any_document_is_read_as_json_reads_it(document, ensure_ascii, indent):
    text = json.dumps(document, ensure_ascii=ensure_ascii, indent=indent)
    assert_reads_as_json_does(text.encode())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32-be"])
def test_each_encoding_of_json_is_read(encoding):
    assert_reads_as_json_does(SAMPLE.encode(encoding))


def test_a_changed_file_is_refused_or_read_as_json_reads_it():
    rng = random.Random(0)
    n_read = 0
    for _ in range(5000):
        start = rng.randrange(len(SAMPLE))
        new = "".join(rng.choices('"\\/{}[]:, \n\0u019dDeE+-.', k=rng.randrange(3)))
        data = (SAMPLE[:start] + new + SAMPLE[start + rng.randrange(3) :]).encode()
        try:
            parse_tokenizer_json(data, "t.json")
        except ValueError:
            continue
        assert_reads_as_json_does(data)
        n_read += 1
    assert 1000 < n_read < 4000


def test_a_cut_file_is_refused():
    data = SAMPLE.encode()
    for size in range(len(data)):
        with pytest.raises(ValueError, match=r"t\.json is damaged, or is not JSON"):
            parse_tokenizer_json(data[:size], "t.json")


@pytest.mark.parametrize(
    "number", ["01", "-01", "-", "-.5", "1.", "1e", "1e+", "+1", "-inf", "0x1"]
)
def test_a_number_outside_the_grammar_is_refused(number):
    with pytest.raises(ValueError, match=r"expected .* at byte 2\d"):
        parse_tokenizer_json(b'{"model": {"vocab": {"a": %b}}}' % number.encode(), "t.json")


def test_of_two_members_with_one_name_the_later_counts():
    data = b'{"model": {"merges": ["a b"]}, "model": {"vocab": {"a": 0}, "vocab": {"b": 1}}}'
    assert_reads_as_json_does(data)
    vocabulary = parse_tokenizer_json(data, "t.json").vocabulary
    assert unpack(vocabulary.text, vocabulary.offsets) == ["b"]
