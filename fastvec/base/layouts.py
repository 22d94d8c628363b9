"""The structure of the state in each kind of `.fv` file, in the notation of `core/state.py`.

A layout gives only keys and types. Each class's `_from_state` checks shapes and values.
"""

from numpy import ndarray

from fastvec.core.state import Absent, Fields, Layout, by_key, by_tag, each_value, exactly, numbered

NUMBER = float, int
LOSS_CURVE: Layout = [NUMBER]

KEYS: Fields = {"text": ndarray, "offsets": ndarray, "slots": ndarray, "integer": bool}
HASHED_KEYS: Fields = {"salt": str, "hashes": ndarray}

# Files of format 1 spell out the phrases, stop words and dictionary entries that later ones hash.
PHRASE_FIELDS: Fields = {"delimiter": str, "end_lengths": ndarray}
PHRASE_SET = by_key(
    "text",
    PHRASE_FIELDS | {"text": ndarray, "offsets": ndarray, "connectors": [str]},
    PHRASE_FIELDS | {"phrases": HASHED_KEYS, "bloom_filter": ndarray, "connectors": HASHED_KEYS},
)
SUBWORD_SPLITTER: Fields = {
    "definition": {
        "settings": ndarray,
        "tokens": KEYS,
        "n_model_tokens": int,
        "scores": ndarray,
        "merges": ndarray,
    },
    "rows": ndarray,
    "max_characters": int,
    "max_tokens": int,
    "skips_unknown": bool,
    "unit_length": bool,
}
TOKENIZER: Fields = {
    "subword": (SUBWORD_SPLITTER, Absent),
    "split": (str, None),
    "rules_version": (int, Absent),
    "lowercase": (bool, int),
    "stop_words": (HASHED_KEYS | {"spellings": ndarray}, [(str, int)]),
    "user_dictionary": (HASHED_KEYS | {"counts": ndarray, "lengths": ndarray}, [str]),
    "phrases": (numbered(PHRASE_SET), Absent),
}

COMPRESSED_ROWS: Fields = {
    "storage": str,
    "dim": int,
    "codes": ndarray,
    "scales": ndarray,
    "weights": (ndarray, None),
    "axis": (ndarray, None),
    "centroids": (ndarray, None),
    "unit_length": NUMBER,
    "n_learned": int,
}
ROWS: Layout = (ndarray, COMPRESSED_ROWS)

NGRAM_LENGTHS: Fields = {"shortest": int, "longest": int}
HASHED_NGRAMS = by_key(
    "matrix",
    NGRAM_LENGTHS | {"matrix": ROWS},
    NGRAM_LENGTHS | {"n_buckets": int, "used": ndarray, "rows": ROWS},
)
NGRAM_RULES: Fields = {"code_points": bool, "skips_unused": bool}
PLAIN_NGRAMS = by_key("rules", {"rules": NGRAM_RULES, "hashed": HASHED_NGRAMS}, HASHED_NGRAMS)
NGRAMS = by_key("shift", {"shift": ndarray, "plain": PLAIN_NGRAMS}, PLAIN_NGRAMS)
NGRAM_STEP = by_tag(
    "step",
    {
        "affine": {"matrix": (ndarray, None), "shift": ndarray},
        "override": {"keys": by_key("salt", HASHED_KEYS, KEYS), "rows": ndarray},
        "transform": {"kind": str, "saved": dict, "dim": int},
    },
)
SEARCH_CODES: Layout = ({"codes": ndarray, "directions": ndarray}, None)
VECTORS: Fields = {
    "keys": KEYS,
    "matrix": ROWS,
    "counts": (ndarray, None),
    "tokenizer": TOKENIZER,
    "subwords": (by_key("steps", {"ngrams": NGRAMS, "steps": numbered(NGRAM_STEP)}, NGRAMS), None),
    "search": SEARCH_CODES,
}
IVF: Fields = {
    "axes": {"origin": ndarray, "gain": NUMBER, "codes": ndarray, "scales": ndarray, "width": int},
    "cells": dict.fromkeys(
        ["centroids", "scales", "offsets", "anchors", "sizes", "blocks", "rows"], ndarray
    ),
    "spread": NUMBER,
    "calibration": {"budgets": ndarray, "slots": ndarray, "pool_sizes": ndarray},
    "n_holes": int,
}
SEGMENT: Fields = {"keys": KEYS, "matrix": ROWS, "search": SEARCH_CODES, "ivf": (IVF, None)}

TRAINER: Fields = {"vectors": VECTORS, "options": dict, "chosen_options": (dict, Absent)}
NETWORK_WEIGHTS = each_value(ndarray)
# The counts of the words that are still too rare for a vector.
WAITING_WORDS = by_key("keys", {"keys": KEYS, "counts": ndarray}, HASHED_KEYS | {"counts": ndarray})
HUFFMAN_TREE = exactly({"word_steps": ndarray, "node_steps": ndarray})
# What Doc2Vec needs to transform a text. A model that cannot has a string with the reason.
INFERENCE: Fields = {
    "settings": dict,
    "outputs": (ndarray, None),
    "biases": ndarray,
    "nodes": (ndarray, None),
    "tree": (HUFFMAN_TREE, None),
}

QUANTIZED_ROWS: Fields = {
    "dim": int,
    "dsub": int,
    "codes": ndarray,
    "centroids": ndarray,
    "norm_codes": (ndarray, None),
    "norms": (ndarray, None),
}
CLASSIFIER_MODEL: Fields = {
    "features": {
        "tokenizer": (TOKENIZER, None),
        "words": by_key("slots", KEYS, {"text": ndarray, "lengths": ndarray}),
        "word_counts": ndarray,
        "word_ngrams": int,
        "subwords": (NGRAM_LENGTHS, None),
        "n_buckets": int,
        "buckets": (ndarray, None),
        "is_pruned": bool,
    },
    "inputs": (ndarray, QUANTIZED_ROWS),
    "outputs": (ndarray, QUANTIZED_ROWS),
    "logit_rows": (ndarray, None),
    "loss": str,
    "labels": [str],
    "label_counts": ndarray,
    "label_prefix": str,
    "rounds_like_fasttext": bool,
}
CLASSIFIER_HISTORY: Fields = {
    "frequencies": ndarray,
    "n_documents": NUMBER,
    "temperature": NUMBER,
    "offsets": ndarray,
}

# What `Estimator._state` writes. `encoding.decode` checks the values inside.
ESTIMATOR: Fields = {"options": dict, "fitted": dict, "feature_names": [str]}
AUTOENCODER: Fields = {**ESTIMATOR, "weights": NETWORK_WEIGHTS}
VECTORIZER: Fields = {
    **ESTIMATOR,
    "terms": {"text": ndarray, "offsets": ndarray},
    "rules_version": (int, Absent),
}
SPARSE_ROWS = exactly(
    {"row_starts": ndarray, "columns": ndarray, "values": ndarray, "n_columns": int}
)
PAIRWISE_POINTS = exactly({"metric": str, "params": dict, "points": (ndarray, SPARSE_ROWS)})
EUCLIDEAN_POINTS = exactly(
    {
        "metric": str,
        "points": (ndarray, SPARSE_ROWS, None),
        "shift": (ndarray, None),
        "scale": NUMBER,
        "whitening": (ndarray, Absent),
    }
)
MAP_POINTS = by_key("params", PAIRWISE_POINTS, EUCLIDEAN_POINTS)
MAP: Fields = {**ESTIMATOR, "fitted": {"n_features_in_": int}, "space": MAP_POINTS}
MOMENTS = exactly({"counts": ndarray, "means": ndarray, "scatter": ndarray})
SCATTER_ROOT = exactly(
    {"count": int, "mean": ndarray, "factor": ndarray, "dropped": (*NUMBER, Absent)}
)

# A kind that is not listed has the layout `ESTIMATOR`.
LAYOUTS: dict[str, Fields] = {
    "Autoencoder": AUTOENCODER,
    "Checkpoint": {
        "identity": str,
        "seed": int,
        "weights": dict,
        "losses": LOSS_CURVE,
        "position": int,
        "totals": ndarray,
        "start_loss": (*NUMBER, None, Absent),
    },
    "ConvAutoencoder": AUTOENCODER,
    "Corpus": {
        "ids": ndarray,
        "keys": KEYS,
        "counts": ndarray,
        "tokenizer": TOKENIZER,
        "empty_documents": (ndarray, Absent),
    },
    "CountVectorizer": VECTORIZER,
    "Doc2Vec": {
        **TRAINER,
        "documents": VECTORS,
        "loss_curve": LOSS_CURVE,
        "inference": (str, INFERENCE),
    },
    "Eigenwords": {
        **TRAINER,
        "correlations": ndarray,
        "context_correlations": (ndarray, None),
        "left_projection": ndarray,
        "right_projection": ndarray,
    },
    "GloVe": {
        **TRAINER,
        "loss_curve": LOSS_CURVE,
        "contexts": ({"rows": ndarray, "biases": ndarray}, Absent),
    },
    "Index": {
        "dim": int,
        "storage": str,
        "metric": str,
        "recall": NUMBER,
        "queries": (ndarray, None),
        "segments": numbered(SEGMENT),
    },
    "PCA": ESTIMATOR | {"moments": (MOMENTS, Absent), "root": (SCATTER_ROOT, Absent)},
    "PPMI": {**TRAINER, "singular_values": ndarray},
    "Phrases": {
        "tokenizer": TOKENIZER,
        "keys": (numbered(KEYS), Absent),
        "scores": numbered(ndarray),
        "options": dict,
    },
    "RecurrentAutoencoder": AUTOENCODER | {"vocabulary": (KEYS, None)},
    "SNE": MAP,
    "TSNE": MAP,
    "TextClassifier": {
        "options": dict,
        "chosen_options": dict,
        "model": CLASSIFIER_MODEL,
        "label_type": str,
        "form": str,
        "loss_curve": LOSS_CURVE,
        "threshold": NUMBER,
        "history": (CLASSIFIER_HISTORY, None),
    },
    "TextEmbedder": ESTIMATOR | {"source_kind": str, "source": dict},
    "TfidfVectorizer": VECTORIZER,
    "UMAP": MAP,
    "Vectors": VECTORS,
    "WindowLM": {
        **TRAINER,
        "vectors": VECTORS | {"counts": ndarray},
        "loss_curve": LOSS_CURVE,
        "validation_curve": LOSS_CURVE,
        "weights": NETWORK_WEIGHTS,
    },
    "Word2Vec": {
        **TRAINER,
        "loss_curve": LOSS_CURVE,
        "outputs": ndarray,
        "waiting": (WAITING_WORDS, None, Absent),
        "tree": (HUFFMAN_TREE, None, Absent),
        "run": (str, None, Absent),
        "corrects_for_noise": (bool, Absent),
        "trends": (exactly({"sums": ndarray, "variances": ndarray}), None, Absent),
        "mixing": (
            exactly({"scales": ndarray, "shifts": ndarray, "output_map": ndarray}),
            None,
            Absent,
        ),
    },
}
