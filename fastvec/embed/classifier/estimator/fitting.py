"""The steps of `fit` and `partial_fit`, from the user's arguments to a call of the trainer."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastvec.base.auto_options import is_auto
from fastvec.core.keys import SETS, as_list
from fastvec.core.logging import log_info
from fastvec.core.random import draw_seed
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.unicode import normalize
from fastvec.embed.classifier.estimator.fitted import FittedClassifier
from fastvec.embed.classifier.estimator.options import options_of
from fastvec.embed.classifier.inputs.examples import Examples
from fastvec.embed.classifier.inputs.labels import Labels, label_names, read_labels, text_weights
from fastvec.embed.classifier.inputs.tokenizing import FASTTEXT_RULES, encode_corpus, read_corpus
from fastvec.embed.classifier.training.defaults import choose_options
from fastvec.embed.classifier.training.fitting import train_classifier
from fastvec.embed.classifier.training.records import ClassifierOptions, Targets
from fastvec.io.checksums import verify_mapped
from fastvec.text.corpus.corpus import Corpus
from fastvec.text.splitters import FunctionSplitter, WhitespaceSplitter
from fastvec.text.tokenizer import Tokenizer
from fastvec.text.unspaced_scripts import find_clauses, unsegmented_error

Classifier = Any  # a `TextClassifier`, whose module imports this one

FIXED_OPTIONS = "dim", "word_ngrams", "subwords", "buckets", "loss", "tokenizer", "lowercase"
CLAUSE_SUBWORDS = (1, 3)  # Runs of so many characters stand in for the words of unspaced scripts.
MIN_TEXTS_TO_JUDGE_LABELS = 1000
USERS_FRAME = 5  # the `stacklevel` of the caller of `fit`


def fit_examples(
    classifier: Classifier,
    examples: Examples,
    sample_weight: ArrayLike | None,
    classes: Iterable[Any] | None,
    earlier: FittedClassifier | None,
) -> FittedClassifier:
    """Train by a classifier's options, from the start or from an `earlier` fit.

    This records the values that it chooses for "auto" in the classifier, and changes nothing else.
    """
    if earlier:
        _check_fixed_options(classifier)
        earlier.verify()  # An update reads all of a loaded model.
    corpus, rules = _read_texts(classifier, examples, earlier)
    labels = _complete_labels(examples.labels(len(corpus)), classes, earlier)
    _warn_of_odd_labels(labels)
    log_info("TextClassifier: %d texts, %d labels", labels.n_texts, len(labels.classes))
    if corpus.keys.integer and len(corpus.keys):
        raise TypeError("TextClassifier takes texts or lists of strings; these tokens are integers")
    weights = text_weights(labels, classifier.class_weight, sample_weight)
    targets = Targets(
        labels.ids, labels.offsets, len(labels.classes), weights, labels.form != "single"
    )

    options = classifier.get_params(deep=False)
    settled = _text_options(rules)
    if earlier:
        settled |= options_of(earlier.model)
    else:
        corpus._vocabulary.check_not_empty()
        settled |= _options_for_clauses(options, corpus, rules)
    given = {name: value for name, value in options.items() if not is_auto(value)} | settled
    choices = choose_options(given, corpus, targets) | given
    classifier._resolve_options(choices)
    choices |= {
        "tokenizer": None if rules is FASTTEXT_RULES else rules,
        "seed": draw_seed(classifier.random_state),
        "is_seeded": classifier.random_state is not None,
        "progress": classifier.progress,
    }
    trained = train_classifier(
        corpus,
        targets,
        label_names(labels.classes),
        ClassifierOptions(*map(choices.__getitem__, ClassifierOptions._fields)),
        earlier.trained._replace(threshold=classifier.threshold_) if earlier else None,
    )
    if trained.model.dim != choices["dim"]:  # An update with new labels may add dimensions.
        classifier._chosen_options = classifier._chosen_options | {"dim": trained.model.dim}
    keeps_whole_labels = earlier and not earlier.model.label_prefix
    prefix = "" if keeps_whole_labels else classifier.label_prefix
    model = dataclasses.replace(trained.model, label_prefix=prefix)
    label_type = "str" if labels.classes.dtype.kind == "U" else labels.classes.dtype.name
    return FittedClassifier(trained._replace(model=model), label_type, labels.form)


def _check_fixed_options(classifier: Classifier) -> None:
    """Raise if an option that shapes the weights has changed since the last fit."""
    for name in FIXED_OPTIONS:
        value, fitted = getattr(classifier, name), classifier.options_[name]
        allowed = "auto", fitted, classifier._fitted_options[name]
        if not any(np.array_equal(value, other) for other in allowed):
            raise ValueError(f"{name} is {value!r}, but the model was trained with {fitted!r}")


def _read_texts(
    classifier: Classifier, examples: Examples, earlier: FittedClassifier | None
) -> tuple[Corpus, Tokenizer]:
    """Return the texts as a corpus, and the rules by which the model is to split any text."""
    n_threads = count_threads(classifier.n_jobs)
    rules = earlier and (earlier.model.features.tokenizer or FASTTEXT_RULES)
    if isinstance(corpus := examples.texts, Corpus):
        verify_mapped(corpus.counts)  # Training reads all of a loaded corpus in any case.
        wanted = _text_options(rules) if rules else classifier.get_params(deep=False)
        _check_corpus_rules(corpus._tokenizer, wanted)
        rules = rules or _rules_of(corpus, classifier.tokenizer, classifier.lowercase)
        if rules == corpus._tokenizer:
            return corpus, rules
    if rules:
        return encode_corpus(examples.lines(), rules, n_threads, classifier.progress), rules
    corpus = read_corpus(
        examples.lines(), classifier.tokenizer, classifier.lowercase, n_threads, classifier.progress
    )
    return corpus, corpus._tokenizer


def _rules_of(corpus: Corpus, tokenizer: Any, lowercase: Any) -> Tokenizer | None:
    """Return the tokenizer of a corpus, or None if its tokens are to be read as if they were ready.

    That is so if it has none, and if the options ask for fastText's own rule.
    """
    if (own := corpus._tokenizer) is FASTTEXT_RULES:
        return own
    asks_for_fasttext = tokenizer == WhitespaceSplitter.name and lowercase is False
    is_plain = not (own.stop_words or own.phrases or own.lowercase)
    return None if is_plain and (asks_for_fasttext or not own.splitter.is_known) else own


def _check_corpus_rules(own: Tokenizer, wanted: State) -> None:
    """Refuse a corpus that was split in another way than the model splits its texts."""
    for name, value in _text_options(own).items() if own.splitter.is_known else ():
        if not is_auto(wanted.get(name, "auto")) and wanted[name] != value:
            raise ValueError(
                f"the Corpus has {name}={value!r}, but the classifier has {wanted[name]!r}; "
                "pass the texts themselves"
            )


def _text_options(rules: Tokenizer) -> State:
    """Return the values of `tokenizer` and `lowercase` that describe some rules, if a file can."""
    if rules is FASTTEXT_RULES:
        return {"tokenizer": WhitespaceSplitter.name, "lowercase": False}
    if isinstance(rules.splitter, FunctionSplitter) or not rules.splitter.is_known:
        return {"lowercase": rules.lowercase}
    return {"tokenizer": rules.splitter.name, "lowercase": rules.lowercase}


def _options_for_clauses(options: State, corpus: Corpus, rules: Tokenizer) -> State:
    """Return subwords for a text whose tokens are whole clauses, as in unsegmented Chinese."""
    if rules.splits_natively and (clauses := find_clauses(corpus.keys, corpus.counts)):
        if is_auto(options["subwords"]):
            return {"subwords": CLAUSE_SUBWORDS}
        if options["subwords"] is None and options["tokenizer"] != WhitespaceSplitter.name:
            raise unsegmented_error(clauses)
    return {}


def _complete_labels(
    labels: Labels, classes: Iterable[Any] | None, earlier: FittedClassifier | None
) -> Labels:
    """Return the labels with all classes that the model is to have, and in its form."""
    if earlier:
        labels = labels.for_model(earlier.classes, earlier.form)
    if classes is not None:
        listed = read_labels(as_list(classes) if isinstance(classes, SETS) else classes, "classes")
        labels = labels.with_classes(listed.classes)
    if earlier:
        labels = labels.with_classes(earlier.classes)
        if earlier.form != "single":
            labels = labels._replace(form=earlier.form)
    n_classes = len(labels.classes)
    if n_classes < 2:
        found = f"only the class {labels.classes[0].item()!r:.60}" if n_classes else "no label"
        raise ValueError(
            f"a classifier needs at least two classes, but the {labels.n_texts:,} texts have "
            f"{found}; partial_fit takes those of later texts as classes="
        )
    return labels


def _warn_of_odd_labels(labels: Labels) -> None:
    """Warn of labels that look like texts or ids, and of two spellings of one label."""
    names = label_names(labels.classes)
    n_used = np.count_nonzero(np.bincount(labels.ids))
    if labels.n_texts >= MIN_TEXTS_TO_JUDGE_LABELS and n_used > 0.9 * len(labels.ids):
        warnings.warn(
            f"almost every text has a label of its own, such as {names[0]!r:.60}; check that these "
            "are the labels",
            stacklevel=USERS_FRAME,
        )
        return
    first_spellings: dict[str, str] = {}
    for name in names:
        first = first_spellings.setdefault(normalize("NFKD", name).casefold().strip(), name)
        if first != name:
            warnings.warn(
                f"the labels {first!a:.60} and {name!a:.60} differ only in case, spaces or Unicode "
                "form, and are two classes",
                stacklevel=USERS_FRAME,
            )
            return
