"""fastText's `supervised`, `skipgram`, `cbow` and `quantize`."""

from __future__ import annotations

import sys
import warnings
from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

import fastvec as fv
from fastvec.cli.common import check_file_outputs, open_vectors, source_files
from fastvec.cli.fasttext.flags import LOSSES, parse_flags
from fastvec.core.threads import ThreadLimit, count_threads
from fastvec.core.validation import check_bytes, check_integer
from fastvec.text.sources.reading import FileName

NOISE_EXPONENT = 0.5  # fastText draws negative samples by the square roots of their counts.
# The options of `TextClassifier` that fastText's autotuning searches, and the flags that fix each.
TUNED_OPTIONS = {
    "dim": {"dim", "pretrainedVectors"},
    "word_ngrams": {"wordNgrams"},
    "subwords": {"minn", "maxn"},
    "buckets": {"bucket"},
    "loss": {"loss"},
    "epochs": {"epoch"},
    "learning_rate": {"lr"},
}


def run_training(command: str, arguments: list[str], parser_class: type[ArgumentParser]) -> None:
    flags = parse_flags(command, arguments, parser_class)
    with ThreadLimit(min(check_integer("-thread", flags.thread, 1), count_threads(-1))):
        if command == "quantize":
            _quantize(flags)
        elif command == "supervised":
            _train_classifier(flags)
        else:
            _train_vectors(command, flags)


def _train_classifier(flags: Namespace) -> None:
    """Write OUTPUT.bin, or OUTPUT.ftz for -autotune-modelsize, and OUTPUT.vec."""
    if flags.loss == "ns":
        raise ValueError("-loss ns is not supported for a classifier; use softmax, hs or ova")
    model = fv.TextClassifier(
        **_shared_options(flags),
        word_ngrams=flags.wordNgrams,
        loss=LOSSES[flags.loss],  # type: ignore[arg-type]
        tokenizer="whitespace",
        lowercase=False,
        label_prefix=flags.label,
    )
    max_bytes = None
    if flags.autotune_validation:
        warnings.warn(
            "there is no search, and the validation file is not read: the options that were not "
            "given are chosen from the training data",
            stacklevel=1,
        )
        tuned = [name for name, own in TUNED_OPTIONS.items() if not own & flags.given]
        model.set_params(**dict.fromkeys(tuned, "auto"))
        if flags.autotune_modelsize:
            max_bytes = check_bytes("-autotune-modelsize", flags.autotune_modelsize, 1)
    model._check_options()
    model_path = flags.output + (".ftz" if max_bytes else ".bin")
    corpus, labels = _read_labelled(_check_files(flags, model_path), flags, model)
    model.fit(corpus, labels)
    trained = model._fit.model
    _report(flags, corpus.n_tokens, len(trained.features.words), len(trained.labels), model)
    (model.compress(max_bytes) if max_bytes else model).save(model_path, "fasttext")
    fv.Vectors(trained.features.words, trained.word_vectors()).save(f"{flags.output}.vec", "text")
    if flags.saveOutput:
        names = [flags.label + label for label in trained.labels]
        fv.Vectors(names, trained.outputs).save(f"{flags.output}.output", "text")


def _read_labelled(
    files: list[FileName], flags: Namespace, model: fv.TextClassifier
) -> tuple[fv.Corpus, Any]:
    """Return the lines that have a label of at least -minCountLabel, and those labels."""
    from fastvec.embed.classifier.inputs.examples import Examples
    from fastvec.embed.classifier.inputs.sources import LabelledReader
    from fastvec.embed.classifier.inputs.tokenizing import FASTTEXT_RULES, encode_corpus

    reader = LabelledReader(prefix=flags.label, is_like_fasttext=True)
    examples = Examples(files, None, reader)
    corpus = encode_corpus(examples.lines(), FASTTEXT_RULES, count_threads(-1), model.progress)
    reader.warn_of_skipped_lines()
    labels = examples.labels(len(corpus))
    labels, stays = labels.restricted_to(np.bincount(labels.ids) >= flags.minCountLabel)
    if not stays.any():
        raise ValueError(f"-minCountLabel {flags.minCountLabel} removes every label")
    return corpus if stays.all() else corpus[stays], labels


def _train_vectors(architecture: Any, flags: Namespace) -> None:
    """Write OUTPUT.bin and OUTPUT.vec."""
    if (objective := LOSSES[flags.loss]) == "one-vs-all":
        raise ValueError(f"-loss {flags.loss} is for a classifier; use ns, hs or softmax")
    if flags.autotune_validation:
        raise ValueError("-autotune-validation is for a classifier")
    if flags.saveOutput and objective == "hierarchical":
        raise ValueError("-saveOutput needs a row for each word, which -loss hs does not train")
    model = fv.Word2Vec(
        **_shared_options(flags),
        architecture=architecture,
        objective=objective,  # type: ignore[arg-type]
        window=flags.ws,
        negatives=flags.neg,
        noise_exponent=NOISE_EXPONENT,
        subsample=min(flags.t, 1),
    )
    model._check_options()
    corpus = fv.Corpus(_check_files(flags, f"{flags.output}.bin"), progress=model.progress)
    vectors = model.fit(corpus).vectors_
    _report(flags, corpus.n_tokens, len(vectors), 0, model)
    model.save(f"{flags.output}.bin", "fasttext")
    vectors.save(f"{flags.output}.vec", "text")
    if flags.saveOutput:
        model.context_vectors_.save(f"{flags.output}.output", "text")


def _quantize(flags: Namespace) -> None:
    """Read OUTPUT.bin, and write OUTPUT.ftz."""
    source, target = f"{flags.output}.bin", f"{flags.output}.ftz"
    check_file_outputs([source], [target])
    classifier = fv.TextClassifier.load(source)
    if flags.retrain and flags.cutoff:
        warnings.warn("-retrain has no effect: the kept rows are not trained again", stacklevel=1)
    quantized = classifier._fit.model.quantize(
        flags.cutoff, flags.dsub, flags.qnorm, flags.qout, count_threads(-1)
    )
    classifier._with_model(quantized).save(target, "fasttext")


def _shared_options(flags: Namespace) -> dict[str, Any]:
    """Return the options that `Word2Vec` and `TextClassifier` have in common."""
    shortest = max(flags.minn, 1)
    has_ngrams = flags.bucket > 0
    return {
        "dim": flags.dim,
        "epochs": flags.epoch,
        "learning_rate": flags.lr,
        "min_count": flags.minCount,
        "subwords": (shortest, flags.maxn) if has_ngrams and shortest <= flags.maxn else None,
        "buckets": flags.bucket if has_ngrams else 1,
        "init": open_vectors(flags.pretrainedVectors) if flags.pretrainedVectors else None,
        "random_state": flags.seed if "seed" in flags.given or flags.thread == 1 else None,
        "progress": "auto" if flags.verbose > 1 else False,
    }


def _check_files(flags: Namespace, model_path: str) -> list[FileName]:
    """Check that the outputs can be written, and return the files of -input."""
    files = source_files(flags.input)
    outputs = [model_path, f"{flags.output}.vec", f"{flags.output}.output" * flags.saveOutput]
    check_file_outputs([*files, flags.pretrainedVectors], list(outputs))
    return list(map(FileName, files))


def _report(flags: Namespace, n_tokens: int, n_words: int, n_labels: int, model: Any) -> None:
    """Print fastText's summary of a run to standard error."""
    if flags.verbose > 0:
        print(
            f"Read {n_tokens // 1_000_000}M words\n"
            f"Number of words:  {n_words}\n"
            f"Number of labels: {n_labels}\n"
            f"Progress: 100.0% avg.loss: {model.loss_curve_[-1]:9.6f}",
            file=sys.stderr,
        )
