"""`TextClassifier`: the estimator around fastText's supervised model."""

from __future__ import annotations

import copy
import dataclasses
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec._native.classifier.prediction import are_strings
from fastvec.base.auto_options import Auto, AutoOptions
from fastvec.base.encoding import decode, encode_options
from fastvec.base.spellings import ExplainsOptions
from fastvec.core.docstrings import fill_docstring
from fastvec.core.progress import Progress
from fastvec.core.random import Seed, is_generator
from fastvec.core.state import State
from fastvec.core.threads import ThreadLimit
from fastvec.core.validation import (
    check_bytes,
    check_choice,
    check_integer,
    check_number,
    is_dask_collection,
)
from fastvec.embed.classifier.estimator.docstrings import CLASSIFIER_ENTRIES
from fastvec.embed.classifier.estimator.fitted import FittedClassifier
from fastvec.embed.classifier.estimator.options import check_options, options_of
from fastvec.embed.classifier.estimator.predictions import Predictions
from fastvec.embed.classifier.features import LABEL_PREFIX
from fastvec.embed.classifier.inputs.labels import ClassWeight, read_sample_weight
from fastvec.embed.classifier.training.records import TrainedClassifier
from fastvec.io.files import uncompressed_suffix
from fastvec.io.paths import PathOrFile, name_of
from fastvec.text.splitters import SplitFunction
from fastvec.vectors.worker_transfer import local_version

if TYPE_CHECKING:
    from sklearn.utils import Tags
    from typing_extensions import Self

    from fastvec.embed.classifier.estimator.scoring import Comparison
    from fastvec.embed.classifier.inputs.examples import Examples
    from fastvec.embed.classifier.model import ClassifierModel
    from fastvec.text.sources.reading import Source
    from fastvec.vectors.vectors import Vectors

Column = str | int
FASTTEXT_SUFFIXES = ".bin", ".ftz"
CLASS_WEIGHT_BYTES = 48  # for a label in a file's `class_weight`, beside its name


@fill_docstring()
@dataclass(eq=False, repr=False)
class TextClassifier(AutoOptions, ExplainsOptions):
    """Learns to label texts, with fastText's model: a linear layer over the mean of a text's rows.

    A text has a row for each of its words, and for each of its hashed word n-grams and subwords.
    The options that are "auto" follow the data, and `options_` shows what was chosen. It works as
    a classifier in scikit-learn, and `load` also opens fastText's `.bin` and `.ftz` files.

    Parameters
    ----------
    dim : int or "auto", default "auto"
        The length of a row.
    word_ngrams : int or "auto", default "auto"
        The most words in an n-gram. 1 is single words alone.
    subwords : (int, int), None or "auto", default "auto"
        The shortest and longest character n-grams of a word, such as (2, 4), or None for none.
    buckets : int or "auto", default "auto"
        The number of rows that both kinds of n-gram are hashed into.
    loss : "auto", "softmax", "hierarchical" or "one-vs-all", default "auto"
        "softmax" suits one label for a text, and "hierarchical" is quicker for thousands of labels.
        "one-vs-all" gives each label a probability of its own, for texts with several.
    epochs : int or "auto", default "auto"
        The number of passes over the texts.
    learning_rate : float or "auto", default "auto"
        The rate at the start, from which it falls.
    min_count : int or "auto", default "auto"
        Words that occur less often get no row of their own.
    max_vocab : int or None, default None
        Only this many of the commonest words get a row.
    init : Vectors or None, default None
        Word vectors to start from.
    tokenizer : "auto", "whitespace", "words", "chinese", "icu" or callable, default "auto"
        How strings are split, as in `Corpus`. "auto" is "words", or "whitespace" if the texts are
        already tokenised and in lower case. "whitespace" without `lowercase` is fastText's own
        rule, which a model needs to be saved in its format. A `Corpus` brings its own tokenizer.
    lowercase : bool or "auto", default "auto"
        Whether tokens are lowered. "auto" is True, except under "whitespace" for texts that are in
        lower case already.
    class_weight : dict, "balanced" or None, default None
        A weight for the texts of each label; a label that is not listed has 1. "balanced" gives
        all labels the same total. A text with several labels has the mean of their weights.
    label_prefix : str, default "__label__"
        What marks a word as a label, in lines of text and in fastText's model files.
    {n_jobs}
    {random_state}
    {progress}

    Attributes
    ----------
    classes_ : ndarray
        The labels in sorted order, without their prefix. Integers and booleans keep their type.
    threshold_ : float
        With several labels for a text, `predict` gives those of at least this probability. The fit
        chooses it, and you may set another.
    loss_curve_ : list of float
        The mean loss in each epoch of the latest `fit` or `partial_fit`.
    options_ : dict
        The options of that call but `init`, with the chosen value in place of each "auto".

    Examples
    --------
    >>> import fastvec as fv
    >>> texts = ["A great film!", "Great acting.", "A dull film.", "Dull, dull acting."] * 20
    >>> model = fv.TextClassifier(random_state=0).fit(texts, ["good", "good", "bad", "bad"] * 20)
    >>> model.predict(["What a great story", "It was dull"]).tolist()
    ['good', 'bad']
    >>> model.top_k("dull acting", k=2).labels
    ['bad', 'good']
    """

    dim: int | Auto = "auto"
    _: KW_ONLY
    word_ngrams: int | Auto = "auto"
    subwords: Sequence[int] | Auto | None = "auto"
    buckets: int | Auto = "auto"
    loss: Literal["auto", "softmax", "hierarchical", "one-vs-all"] = "auto"
    epochs: int | Auto = "auto"
    learning_rate: float | Auto = "auto"
    min_count: int | Auto = "auto"
    max_vocab: int | None = None
    init: Vectors | None = None
    tokenizer: str | SplitFunction = "auto"
    lowercase: bool | Auto = "auto"
    class_weight: ClassWeight = None
    label_prefix: str = LABEL_PREFIX
    n_jobs: int | None = -1
    random_state: Seed = None
    progress: Progress = "auto"

    if TYPE_CHECKING:
        classes_: NDArray[Any] = dataclasses.field(init=False)
        threshold_: float = dataclasses.field(init=False)
        loss_curve_: list[float] = dataclasses.field(init=False)
        _fit: FittedClassifier = dataclasses.field(init=False)

    @fill_docstring(CLASSIFIER_ENTRIES)
    def fit(
        self,
        texts: Source,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        field: Column | None = None,
        label: Column | Sequence[Column] | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """Learn from labelled texts. An earlier fit is replaced only on success.

        Parameters
        ----------
        {examples}
        {table_options}

        Returns
        -------
        self
            This model, with `classes_`.
        """
        with self._fitting(reset=False):
            examples = self._examples(texts, y, field, label, header, delimiter, encoding)
            self._train(examples, sample_weight, classes=None, earlier=None)
        return self

    @fill_docstring(CLASSIFIER_ENTRIES)
    def partial_fit(
        self,
        texts: Source,
        y: Any = None,
        classes: Iterable[Any] | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        field: Column | None = None,
        label: Column | Sequence[Column] | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """Go on training with further texts, which may bring new words and new labels.

        They are split as the first ones were. After an error the model is as it was. An unfitted
        model is simply fitted.

        Parameters
        ----------
        {examples}
        classes : list of labels or None, default None
            Labels that the model is to have even if these texts lack them.
        {table_options}

        Returns
        -------
        self
            This model. New labels join `classes_` in sorted order, and so may move its columns.
        """
        with self._fitting(reset=False):
            examples = self._examples(texts, y, field, label, header, delimiter, encoding)
            self._train(examples, sample_weight, classes, earlier=vars(self).get("_fit"))
        return self

    @fill_docstring(CLASSIFIER_ENTRIES)
    def predict(self, texts: Any) -> Any:
        """Return the likeliest label of each text, or its several labels.

        Parameters
        ----------
        {texts}

        Returns
        -------
        ndarray or list of lists
            The labels, in the form that `fit` had them: an array with one for each text, a list
            for each text of those that reach `threshold_`, best first, or an indicator matrix.
        """
        if type(texts) is str and (fitted := vars(self).get("_fit")) and fitted.form == "single":
            return fitted.predict_one(texts)
        return self._apply("predict", FittedClassifier.predict, texts, self.threshold_)

    @fill_docstring(CLASSIFIER_ENTRIES)
    def predict_proba(self, texts: Any) -> Any:
        """Return the probability of each label for each text.

        Parameters
        ----------
        {texts}

        Returns
        -------
        ndarray of shape (n_texts, n_classes), float32
            A column for each of `classes_`. A row sums to 1, unless the loss is "one-vs-all".
        """
        return self._apply("predict_proba", FittedClassifier.probabilities, texts)

    @fill_docstring(CLASSIFIER_ENTRIES)
    def decision_function(self, texts: Any) -> Any:
        """Return scores that rise with the probabilities, on a logarithmic scale.

        Parameters
        ----------
        {texts}

        Returns
        -------
        ndarray of shape (n_texts, n_classes) or (n_texts,), float32
            The logarithm of each probability, or of the odds if the loss is "one-vs-all". With two
            classes and one label for a text, it is the second class's score less the first's.
        """
        return self._apply("decision_function", FittedClassifier.scores, texts)

    @fill_docstring(CLASSIFIER_ENTRIES)
    def top_k(self, texts: Any, k: int = 1, threshold: float = 0) -> Predictions:
        """Return the likeliest labels of each text, with their probabilities.

        Parameters
        ----------
        {texts}
        k : int, default 1
            The most labels for a text. -1 is all of them.
        threshold : float, default 0
            Labels of a lower probability are left out.

        Returns
        -------
        Predictions
            The named tuple `(labels, probabilities)`: a list of labels for each text, best first,
            and an array of shape (n_texts, k) that is padded with 0. Its `to_pandas` gives a row
            for each label.
        """
        n_classes = len(self.classes_)
        if type(k) is not int or k < 1:
            k = n_classes if k == -1 else check_integer("k (-1 is every label)", k, 1)
        if type(threshold) not in (int, float) or not 0 <= threshold <= 1:
            threshold = check_number("threshold", threshold, low=0, high=1)
        if is_dask_collection(texts):
            return self._apply_lazily("top_k", texts, k, threshold)
        return self._apply("top_k", FittedClassifier.top_k, texts, min(k, n_classes), threshold)

    @fill_docstring(CLASSIFIER_ENTRIES)
    def embed(self, texts: Any) -> Any:
        """Return the mean of each text's rows, which fastText calls its sentence vector.

        Parameters
        ----------
        {texts}

        Returns
        -------
        ndarray of shape (n_texts, dim), float32
            The vector that the linear layer gets for each text.
        """
        return self._apply("embed", FittedClassifier.embed, texts)

    @fill_docstring(CLASSIFIER_ENTRIES)
    def score(
        self,
        texts: Source,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        field: Column | None = None,
        label: Column | Sequence[Column] | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
    ) -> float:
        """Return the accuracy of `predict`, or its micro-averaged F1 if texts have several labels.

        Parameters
        ----------
        {examples}
        {table_options}

        Returns
        -------
        float
            A value from 0 to 1. A label that the model lacks counts as missed.
        """
        self._check_fitted()
        examples = self._examples(texts, y, field, label, header, delimiter, encoding)
        total = self._compare(examples, sample_weight).total()
        return total.f1 if total.n_true or total.n_predicted else 1.0

    def compress(self, max_bytes: int | str) -> Self:
        """Return a smaller classifier, whose rows are pruned and quantised. This one is unchanged.

        Parameters
        ----------
        max_bytes : int or str
            The most that its file may take: a number of bytes, or a size such as "2MB".

        Returns
        -------
        TextClassifier
            A classifier with the same labels and options, and no `loss_curve_`.
        """
        self._check_fitted()
        self._fit.verify()
        budget = check_bytes("max_bytes", max_bytes, 1)
        # The model leaves room in its file for every option but this, whose size has no bound.
        if isinstance(weights := self._fitted_options["class_weight"], Mapping):
            budget -= sum(CLASS_WEIGHT_BYTES + len(str(label).encode()) for label in weights)
        with ThreadLimit(self.n_jobs):
            return self._with_model(self._fit.model.compress(max(budget, 1), self.n_jobs))

    def save(self, path: PathOrFile, format: Literal["fv", "fasttext"] | None = None) -> None:
        """Write the whole classifier. If that fails, an earlier file at `path` stays whole.

        Parameters
        ----------
        path : str, os.PathLike or file object
            The file or URL to write. A suffix such as `.gz` compresses it.
        format : "fv", "fasttext" or None, default None
            "fv" holds everything, and is mapped when it is loaded. fastText opens "fasttext", which
            refuses what it cannot express. None is that for `.bin` and `.ftz`, and otherwise "fv".
        """
        self._check_fitted()
        if choose_format(path, format) == "fv":
            return super().save(path)
        from fastvec.embed.classifier.fasttext_files import write_fasttext
        from fastvec.io.outputs import atomic_output

        self._fit.verify()
        with ThreadLimit(self.n_jobs), atomic_output(path) as file:
            return write_fasttext(self._fit.model, file)

    @classmethod
    def load(
        cls, path: PathOrFile, *, verify: bool = False, label_prefix: str | None = None
    ) -> Self:
        """Open a classifier that fastvec or fastText saved. Loading runs no code from the file.

        Parameters
        ----------
        path : str, os.PathLike or file object
            A `.fv`, `.bin` or `.ftz` file or URL, compressed or not. Its content tells which.
        verify : bool, default False
            Whether to compare the whole of a large, mapped `.fv` file with its checksums. A small
            one always is.
        label_prefix : str or None, default None
            The prefix of the labels, if fastText was given another than "__label__". Its files do
            not say, so without this such labels stay whole.

        Returns
        -------
        TextClassifier
            The fitted classifier.

        Raises
        ------
        ValueError
            If the file is damaged, or holds no classifier.
        """
        loaded = super().load(path, verify=verify)
        if label_prefix is not None:
            loaded.set_params(label_prefix=label_prefix)._check_options()
            loaded._set_fit(loaded._fit.without_prefix(label_prefix))
        return loaded

    def _apply(self, name: str, method: Callable[..., Any], texts: Any, *arguments: Any) -> Any:
        """Return `method(self._fit, texts, *arguments, n_jobs)` for texts in any form.

        `name` is that of the public method, which a Dask collection calls for each partition.
        """
        try:
            fitted = self._fit
        except AttributeError:
            raise self._not_fitted_error() from None
        n_jobs = self.n_jobs
        if type(texts) is list and are_strings(texts):
            return method(fitted, texts, *arguments, n_jobs)
        if isinstance(texts, str):
            return _only_result(method(fitted, [str(texts)], *arguments, n_jobs))
        if is_dask_collection(texts):
            return self._apply_lazily(name, texts)
        from fastvec.embed.classifier.inputs.texts import text_batches

        results = [method(fitted, batch, *arguments, n_jobs) for batch in text_batches(texts)]
        if len(results) > 1:
            return _join_results(results)
        return results[0] if results else method(fitted, [], *arguments, n_jobs)

    def _apply_lazily(self, name: str, texts: Any, *arguments: Any) -> Any:
        from fastvec.embed.classifier.estimator.dask import classify_lazily

        return classify_lazily(self, name, texts, *arguments)

    def _examples(self, texts: Any, y: Any, *options: Any, **named: Any) -> Examples:
        """Return the arguments of `fit` or `score` as one object. Options go to the reader."""
        from fastvec.embed.classifier.inputs.examples import Examples
        from fastvec.embed.classifier.inputs.sources import LabelledReader

        reader = LabelledReader(self.label_prefix, *options, **named)
        return Examples(texts, y, reader)

    def _compare(self, examples: Examples, sample_weight: ArrayLike | None) -> Comparison:
        """Count, for each label, how the results of `predict` match the true labels."""
        from fastvec.embed.classifier.estimator.scoring import compare, join_rows

        rows, lengths = join_rows(
            self._fit.chosen_rows(batch, self.threshold_, self.n_jobs)
            for batch in examples.batches()
        )
        truth = examples.labels(len(lengths)).for_model(self.classes_, self._fit.form)
        weights = read_sample_weight(sample_weight, len(lengths))
        return compare(truth, self._fit.row_labels, (rows, lengths), weights)

    def _train(
        self,
        examples: Examples,
        sample_weight: ArrayLike | None,
        classes: Iterable[Any] | None,
        earlier: FittedClassifier | None,
    ) -> None:
        """Fit or update the model. Call this inside `_fitting`."""
        from fastvec.embed.classifier.estimator.fitting import fit_examples

        self._set_fit(fit_examples(self, examples, sample_weight, classes, earlier))

    def _set_fit(self, fitted: FittedClassifier) -> None:
        """Set the fitted attributes, and record the options, which `set_params` may change."""
        self._fit = fitted
        self._fitted_options = self.get_params(deep=False)
        del self._fitted_options["init"]
        if is_generator(self.random_state):
            self._fitted_options["random_state"] = None
        self.loss_curve_ = list(fitted.trained.losses)
        self.threshold_ = fitted.trained.threshold
        self.classes_ = fitted.classes

    def _with_model(self, model: ClassifierModel) -> Self:
        """Return a copy of this classifier that has a compressed form of its model."""
        compressed = copy.copy(self)
        compressed._fit = self._fit.with_model(model)
        compressed.loss_curve_ = []
        return compressed

    def _check_options(self) -> None:
        check_options(self.get_params(deep=False))

    def _state(self) -> State:
        self._check_fitted()
        return self._fit.state() | {
            "threshold": check_number("threshold_", self.threshold_, low=0, high=1),
            "options": encode_options(self._fitted_options),
            "chosen_options": encode_options(self._chosen_options),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        options, chosen = (
            {name: decode(value) for name, value in state[key].items()}
            for key in ("options", "chosen_options")
        )
        model = cls._from_options(options)
        model._set_fit(FittedClassifier.from_state(state))
        model._restore_chosen_options(chosen)
        return model

    @classmethod
    def _load_foreign(cls, name: str, file: io.BufferedReader) -> Self:
        """Open a classifier that fastText saved."""
        from fastvec.embed.classifier.fasttext_files import read_fasttext
        from fastvec.io.formats import fasttext
        from fastvec.io.formats.file_buffer import FileBuffer

        with FileBuffer(file) as content:
            if not fasttext.is_model(content.head(64)):
                raise ValueError(
                    "it is not a .fv file or a model of fastText's, and so holds no TextClassifier"
                )
            model = read_fasttext(content.read())
        loaded = cls._from_options(
            options_of(model) | {"tokenizer": "whitespace", "lowercase": False}
        )
        loaded._set_fit(FittedClassifier(TrainedClassifier(model, []), "str", "single"))
        return loaded

    def _note_source(self, name: str, file: io.BufferedReader) -> None:
        self._fit.source = local_version(name, file)

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(multi_label=True),
            input_tags=InputTags(two_d_array=False, string=True),
        )


def choose_format(path: PathOrFile, format: str | None) -> str:
    """Return the format that `TextClassifier.save` writes for these arguments."""
    check_choice("format", format, ["fv", "fasttext", None])
    is_named_for_fasttext = uncompressed_suffix(name_of(path)) in FASTTEXT_SUFFIXES
    return format or ("fasttext" if is_named_for_fasttext else "fv")


def _only_result(result: Any) -> Any:
    """Return the result for a batch of one text without the batch's axis."""
    if type(result) is Predictions:
        (labels,) = result.labels
        return Predictions(labels, result.probabilities[0, : len(labels)])
    return result.item() if getattr(result, "ndim", 0) == 1 else result[0]


def _join_results(results: Sequence[Any]) -> Any:
    """Return the results of several batches as one."""
    if type(results[0]) is Predictions:
        return Predictions(*map(_join_results, zip(*results, strict=True)))
    is_list = isinstance(results[0], list)
    return list(chain.from_iterable(results)) if is_list else np.concatenate(results)
