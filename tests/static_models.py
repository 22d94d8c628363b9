"""Small static sentence models, with a tokenizer of each usual kind."""

import json
from functools import cache

import model2vec
import numpy as np
import tokenizers
from tokenizers import AddedToken, Regex, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from fastvec.text.subword.word_rules import WORD_PATTERNS

TEXTS = [
    "The cat's sitting on the mat, and the cats don't mind it at all.",
    "We'll see 12 films in 2024... They're  good films!  I've seen one.",
    "Café naïve résumé: Ünïcode οδος ΟΔΟΣ привет мир 中文 (zebra) a-b a_b\tend\n\nnext",
    "   indented    words, the other cat and the dog; new york is a city",
]
SPECIAL = ["[UNK]", "[CLS]", "<s>"]


def _marks_spaces(*first):
    return norm.Sequence([*first, norm.Replace(" ", "▁")])


def _bytes(**options):
    return pre.ByteLevel(**{"add_prefix_space": False} | options)


# name: (model, normalizer, pre-tokenizer, whether words are tokenized one by one)
KINDS = {
    "bert": ("WordPiece", norm.BertNormalizer(), pre.BertPreTokenizer(), True),
    "bert-cased": ("WordPiece", norm.BertNormalizer(lowercase=False), pre.BertPreTokenizer(), True),
    "word-level": ("WordLevel", norm.Lowercase(), pre.Whitespace(), True),
    "gpt2": ("BPE", None, _bytes(), True),
    "gpt2-prefix": ("BPE", norm.NFC(), _bytes(add_prefix_space=True), True),
    "digits": ("BPE", None, pre.Sequence([pre.Digits(True), _bytes()]), True),
    "llama3": (
        "BPE",
        None,
        pre.Sequence([pre.Split(Regex(WORD_PATTERNS[0]), "isolated"), _bytes(use_regex=False)]),
        True,
    ),
    "llama": ("BPE", _marks_spaces(norm.Prepend("▁")), None, True),
    "gemma": ("BPE", _marks_spaces(), None, True),
    "mistral": ("BPE", None, pre.Metaspace(prepend_scheme="first", split=False), True),
    "t5": ("Unigram", norm.NFKC(), pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()]), True),
    "unigram": ("Unigram", norm.Sequence([norm.Nmt(), norm.NFKC()]), pre.Metaspace(), True),
    "spaced-stops": (
        "Unigram",
        norm.Sequence([norm.Replace(".", " . "), norm.Replace(Regex(r"\s+"), " "), norm.Strip()]),
        pre.Metaspace(split=False),
        True,
    ),
    "crossing": ("BPE", _marks_spaces(norm.Prepend("▁")), None, False),
    "uncut-bytes": ("BPE", None, _bytes(use_regex=False), False),
    "phrases": ("WordPiece", norm.BertNormalizer(), pre.BertPreTokenizer(), False),
}


@cache
def tokenizer_json(kind):
    """Return a tokenizer of this kind that is trained on `TEXTS`."""
    name, normalizer, pre_tokenizer, _ = KINDS[kind]
    is_byte_level = "ByteLevel" in repr(pre_tokenizer)
    options = {"vocab_size": 420 if is_byte_level else 220, "special_tokens": SPECIAL}
    if name == "Unigram":
        tokenizer = tokenizers.Tokenizer(models.Unigram())
        options["unk_token"] = SPECIAL[0]
    else:
        tokenizer = tokenizers.Tokenizer(getattr(models, name)(unk_token=SPECIAL[0]))
    if is_byte_level:
        options["initial_alphabet"] = pre.ByteLevel.alphabet()
    tokenizer.normalizer = normalizer
    # As SentencePiece does, these learn within words, and are then given uncut texts.
    learns_in_words = kind in ("llama", "gemma", "mistral", "spaced-stops")
    tokenizer.pre_tokenizer = pre.Metaspace() if learns_in_words else pre_tokenizer
    trainer = getattr(trainers, {"BPE": "Bpe"}.get(name, name) + "Trainer")
    tokenizer.train_from_iterator(TEXTS * 3, trainer(show_progress=False, **options))
    tokenizer.pre_tokenizer = pre_tokenizer

    document = json.loads(tokenizer.to_str())
    if kind == "llama":
        vocabulary = document["model"]["vocab"]
        vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
        document["model"] |= {"byte_fallback": True, "fuse_unk": True}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(document))
    tokenizer.add_tokens([AddedToken("<mask>", lstrip=True), AddedToken("zq", single_word=True)])
    if kind == "phrases":
        tokenizer.add_tokens(["new york"])
    return tokenizer.to_str()


def make_model(kind, dim=19, **options):
    """Return a model2vec model with random vectors."""
    tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json(kind))
    table = np.random.default_rng(0).standard_normal((tokenizer.get_vocab_size(), dim), np.float32)
    return model2vec.StaticModel(table, tokenizer, **options)


def save_model(model, folder):
    """Write a model's folder, without the model card that takes most of the time."""
    from model2vec.persistence import save_pretrained

    arrays = {"weights": model.weights, "mapping": model.token_mapping}
    save_pretrained(folder, model.embedding, model.tokenizer, model.config, False, **arrays)
    return folder
