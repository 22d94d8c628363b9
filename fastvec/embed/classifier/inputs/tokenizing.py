"""Chooses how a classifier splits its texts, and encodes the training texts by that rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from typing import Any

from fastvec._native.text.alphabet import Kind
from fastvec.base.auto_options import Auto, is_auto
from fastvec.core.logging import log_info
from fastvec.core.patterns import lazy_pattern
from fastvec.core.progress import Progress
from fastvec.embed.classifier.features import END_TOKEN, LABEL_PREFIX
from fastvec.text.corpus.corpus import Corpus
from fastvec.text.encoding import convert_line, encode
from fastvec.text.sources.reading import Block, decoding_error
from fastvec.text.splitters import (
    AlphabetSplitter,
    LazyAlphabet,
    SplitFunction,
    WhitespaceSplitter,
    WordSplitter,
)
from fastvec.text.tokenizer import Tokenizer

SAMPLE_CHARACTERS = 50_000
SAMPLE_TOKENS = 10_000
# Punctuation that clings to a word. Tokenised news has about 1% of such tokens, as in "corp.", and
# raw prose has 8% or more.
CLINGING_PUNCTUATION = lazy_pattern(r"[^\W\d_](?:[,;:!?，。、；：！？]|[^\W\d_][.)\"]+(?!\S))")
MAX_CLINGING_SHARE = 0.025
MAX_CAPITAL_SHARE = 0.01  # Lowering with `tr` leaves the capitals that are not ASCII.


def _kind_for_fasttext(character: str) -> Kind:
    return Kind.SPACE if character in " \t\r\n\v\f\0" else Kind.LETTER


class FastTextSplitter(AlphabetSplitter):
    """Splits at the ASCII white space that ends a word in fastText. No model holds one."""

    alphabet = LazyAlphabet(_kind_for_fasttext)


FASTTEXT_RULES = Tokenizer(FastTextSplitter(), nfc=False)  # for which `Features` holds None


def read_corpus(
    lines: Iterable[Any],
    tokenizer: str | SplitFunction,
    lowercase: bool | Auto,
    n_threads: int,
    progress: Progress,
) -> Corpus:
    """Encode texts, token lists or `Block`s under the options of `TextClassifier`.

    The first texts decide what "auto" stands for. If they look tokenised and the whole does not,
    the tokens are joined and split again, so that a file's order cannot make it pass for tokenised.
    """
    sample, lines = _sample(iter(lines))
    rules = choose_rules(tokenizer, lowercase, sample)
    corpus = encode_corpus(lines, rules, n_threads, progress)
    if sample and rules is FASTTEXT_RULES:
        ids = corpus.ids[:: 1 + len(corpus.ids) // SAMPLE_TOKENS]
        spread = " ".join(map(str, corpus.keys.at(ids[ids >= 0])))
        if (rules := choose_rules(tokenizer, lowercase, spread)) is not FASTTEXT_RULES:
            return encode_corpus(map(" ".join, corpus), rules, n_threads, progress)
    return corpus


def choose_rules(tokenizer: str | SplitFunction, lowercase: bool | Auto, sample: str) -> Tokenizer:
    """Return the tokenizer for texts like a sample, which is empty if they are lists of tokens."""
    if is_auto(tokenizer) or tokenizer == WhitespaceSplitter.name:
        tokens = sample.split()
        n_capitals = sum(token != token.lower() for token in tokens)
        is_lower = n_capitals <= MAX_CAPITAL_SHARE * len(tokens)
        is_split = len(CLINGING_PUNCTUATION.findall(sample)) <= MAX_CLINGING_SHARE * len(tokens)
        keeps_case = is_lower if is_auto(lowercase) else not lowercase
        if keeps_case and (is_split or not is_auto(tokenizer)):
            return FASTTEXT_RULES
    return Tokenizer.from_options(
        WordSplitter.name if is_auto(tokenizer) else tokenizer,
        is_auto(lowercase) or bool(lowercase),
    )


def _sample(lines: Iterator[Any]) -> tuple[str, Iterator[Any]]:
    """Return some text from the first strings or blocks, and an iterator over all lines."""
    head = []
    pieces = []
    size = 0
    for line in lines:
        head.append(line)
        if isinstance(line, Block):
            pieces.append(line.data[:SAMPLE_CHARACTERS].decode(errors="ignore"))
        else:
            text = convert_line(line, "utf-8", "")
            pieces.append(text[:SAMPLE_CHARACTERS] if isinstance(text, str) else "")
        size += len(pieces[-1]) + 1
        if size >= SAMPLE_CHARACTERS:
            break
    return " ".join(filter(None, pieces)), chain(head, lines)


def encode_corpus(
    lines: Iterable[Any], rules: Tokenizer, n_threads: int, progress: Progress
) -> Corpus:
    """Return texts as a corpus that has the very tokens that a model with these rules will see."""
    if not rules.splits_natively:
        lines = _decode_blocks(lines)
    corpus = Corpus._of(encode(lines, rules, n_threads, progress=progress), rules)
    keys = corpus.keys
    if rules is FASTTEXT_RULES and not keys.integer:
        may_have_labels = LABEL_PREFIX.encode() in keys.text.tobytes()
        if END_TOKEN in keys or may_have_labels:
            corpus = Corpus._of(encode(map(_seen_by_fasttext, corpus), rules, n_threads), rules)
    log_info(
        "read %d documents: %d tokens, %d distinct", len(corpus), corpus.n_tokens, len(corpus.keys)
    )
    return corpus


def _seen_by_fasttext(tokens: list[str]) -> list[str]:
    """Return the tokens before any end token, less those that look like labels."""
    return [
        word for word in takewhile(END_TOKEN.__ne__, tokens) if not word.startswith(LABEL_PREFIX)
    ]


def _decode_blocks(lines: Iterable[Any]) -> Iterator[Any]:
    for line in lines:
        yield from lines_of(line) if isinstance(line, Block) else [line]


def lines_of(block: Block) -> list[str]:
    """Return the lines of a block that ends with a line feed."""
    try:
        return block.data.decode().split("\n")[:-1]
    except UnicodeDecodeError as error:
        raise decoding_error(block.name, error, block.offset) from None
