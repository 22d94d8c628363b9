"""The recurrent autoencoder, for sequences of values or of tokens."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from fastvec.base import schema
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, Keys
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_choice, check_integer
from fastvec.nn.batches import Batching
from fastvec.nn.layer_stack import Activations
from fastvec.nn.network import GATES_PER_CELL, Network
from fastvec.nn.parameters import PaddedShape
from fastvec.nn.sequences import (
    Sequences,
    as_sequences,
    empty_sequence_error,
    holds_tokens,
    stack_steps,
)
from fastvec.nn.tokens import (
    special_ids,
    token_ids,
    unigram_entropy,
    with_special_tokens,
    word_logits,
)
from fastvec.nn.training import MAX_LAYER_WIDTH
from fastvec.reduce.autoencoders.base import (
    OUTPUT_GAIN,
    BaseAutoencoder,
    EncoderInput,
    NoiseRng,
    Samples,
    compute_rows,
)
from fastvec.reduce.autoencoders.docstrings import AUTOENCODER_ENTRIES
from fastvec.text.encoding import encode
from fastvec.text.tokenizer import DEFAULT_TOKENIZER

N_NEGATIVES = 512  # for each batch of the sampled softmax
EMBEDDING_INIT_STD = 0.5
MAX_DECODING_LOGITS = 1 << 24  # codes are decoded in blocks that have at most this many at a time


@fill_docstring(AUTOENCODER_ENTRIES)
@dataclass(eq=False, repr=False, kw_only=True)
class RecurrentAutoencoder(BaseAutoencoder):
    """Reduces sequences: n × steps × features, or a list of sequences of any lengths.

    Strings are split at white space, and integers are tokens unless they come in rows. The code
    is a linear map of the encoder's last state, and the decoder gets it at every step. For tokens
    the decoder also gets the previous token. An integer `random_state` gives the same model with
    any number of threads.

    Parameters
    ----------
    n_components : int, default 16
        The length of a code. For tokens it may be 0, which gives a recurrent language model.
    cell : {"gru", "tanh"}, default "gru"
        The recurrent cell. "tanh" is faster, and forgets sooner.
    hidden : int, default 128
        The width of a hidden state, and of a token's embedding.
    min_count : int, default 1
        Rarer tokens become `<unk>`, as unseen ones do.
    {training_parameters}
    {validation_fraction}
    {patience}
    {n_jobs}
    {random_state}
    {progress}

    Attributes
    ----------
    cell_ : str
        The cell of the fitted model.
    hidden_ : int
        The width of its hidden state.
    vocabulary_ : sequence of keys, or None
        The tokens, with `</s>` and `<unk>`. It is None for sequences of values.
    max_length_ : int
        The length of the longest training sequence.
    step_shape_ : tuple of int
        The shape of one step: `(n_features,)`, or `()` for a number or a token.
    {fitted_attributes}
    n_features_in_ : int
        The number of values in one step. It is not set for tokens.

    Examples
    --------
    >>> import fastvec as fv
    >>> lines = ["the cat sat", "the dog ran off", "a cat ran"] * 10
    >>> model = fv.RecurrentAutoencoder(4, hidden=32, epochs=200, random_state=0).fit(lines)
    >>> model.transform(["a cat ran"]).shape
    (1, 4)
    >>> model.reconstruct(["a cat ran"])
    [['a', 'cat', 'ran']]
    """

    _stored: ClassVar[dict[str, schema.Rule]] = BaseAutoencoder._stored | {
        "cell_": schema.plain(str),
        "hidden_": schema.plain(int),
        "max_length_": schema.plain(int),
        "step_shape_": schema.plain(tuple),
    }
    _min_components = 0

    cell: Literal["gru", "tanh"] = "gru"
    hidden: int = 128
    min_count: int = 1

    if TYPE_CHECKING:
        cell_: str = field(init=False)
        hidden_: int = field(init=False)
        vocabulary_: Keys | None = field(init=False)
        max_length_: int = field(init=False)
        step_shape_: tuple[int, ...] = field(init=False)

    @fill_docstring(AUTOENCODER_ENTRIES)
    def fit_transform(self, X: Samples, y: object = None) -> np.ndarray:
        """Fit on the sequences, which may come from an iterator, and encode them.

        Parameters
        ----------
        {X}
        {ignored_y}

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The codes.
        """
        sequences = as_sequences(X)
        return self.fit(sequences).transform(sequences)

    @fill_docstring(AUTOENCODER_ENTRIES)
    def inverse_transform(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Any:
        """Decode each code into a sequence.

        Parameters
        ----------
        {codes}
        lengths : int, array-like of int or None, default None
            The length of every sequence, or of each one. None is `max_length_`. A sequence of
            tokens ends sooner if the decoder gives `</s>`.

        Returns
        -------
        ndarray or list
            For values, one array, or a list of arrays if each code was given its own length. For
            tokens, a list of lists, in which each token is the likeliest after those before it.
        """
        codes = self._check_codes(X)
        given = np.asarray(self.max_length_ if lengths is None else lengths)
        has_valid_form = given.shape in [(), (len(codes),)] and given.dtype.kind in "iu"
        if not has_valid_form or given.min() < 1:
            raise ValueError(
                f"lengths must be a positive integer, or {len(codes)} of them; got {lengths!r:.60}"
            )
        each_length = np.broadcast_to(given, len(codes))
        if self.vocabulary_ is not None:
            sequences = []
            for block in row_blocks(len(codes), len(self.vocabulary_), MAX_DECODING_LOGITS):
                sequences += self._decode_greedily(codes[block], each_length[block])
            return sequences
        n_bytes = 4 * each_length.sum(dtype=float) * len(self.mean_)
        check_fits_memory(n_bytes, "the result", "lower lengths")
        bounds = np.append(0, each_length.cumsum(dtype=np.int64))
        network = self._new_network(Batching(len(codes), self.batch_size_, bounds))
        code = network.input(codes, per_sample=True)
        rows = compute_rows(network, self._add_decoder(network, code))
        steps = self._to_data_units(rows, codes.dtype).reshape(-1, *self.step_shape_)
        if given.ndim:
            return np.split(steps, bounds[1:-1])
        return steps.reshape(len(codes), -1, *self.step_shape_)

    @fill_docstring(AUTOENCODER_ENTRIES)
    def reconstruct(self, X: Samples) -> Any:
        """Encode and then decode each sequence, which denoises it.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray or list
            Sequences of values with their own lengths, as one array if `X` is one, and otherwise
            as a list. For tokens, a list of lists.
        """
        data = self._prepare_new_input(X)
        codes = self._encode(data)
        if self.vocabulary_ is not None:
            return self.inverse_transform(codes)
        lengths = _sequence_lengths(data)
        is_one_array = len(getattr(X, "shape", ())) > 1
        return self.inverse_transform(codes, lengths[0] if is_one_array else lengths)

    @fill_docstring(AUTOENCODER_ENTRIES)
    def score_samples(self, X: Samples) -> NDArray[np.float64]:
        """Score how well each sequence is reconstructed.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            For values, minus the mean squared error. For tokens, log P(sequence | its code), which
            includes `</s>` and is exactly normalised. With `n_components=0` it is log P(sequence).
        """
        data = self._prepare_new_input(X)
        scores = -self._sample_losses(data)
        return scores / _sequence_lengths(data) if self.vocabulary_ is None else scores

    def _prepare_input(self, X: Any, fitting: bool) -> EncoderInput:
        """Check sequences, and lay out their values or their tokens end to end."""
        sequences = as_sequences(X)
        has_tokens = holds_tokens(sequences) if fitting else self.vocabulary_ is not None
        prepare = self._prepare_tokens if has_tokens else self._prepare_values
        data = prepare(sequences, fitting)
        if fitting:
            self.cell_ = self.cell
            self.hidden_ = int(self.hidden)
            n_end_tokens = 1 if has_tokens else 0
            self.max_length_ = int(_sequence_lengths(data).max()) - n_end_tokens
        return data

    def _prepare_values(self, sequences: Sequences, fitting: bool) -> EncoderInput:
        """Stack the steps as rows. If `fitting`, record their shape, mean and scale."""
        rows, bounds, step_shape = stack_steps(sequences)
        if fitting:
            if not self.n_components_:
                raise ValueError("n_components=0 needs tokens; values need a code of 1 or more")
            self.vocabulary_ = None
            self.step_shape_ = step_shape
            self.n_features_in_ = rows.shape[1]
        elif rows.shape[1] != len(self.mean_):
            raise ValueError(f"a step must have {len(self.mean_)} values; got {rows.shape[1]}")
        return self._prepare_dense_rows(rows, fitting, bounds)

    def _prepare_tokens(self, sequences: Sequences, fitting: bool) -> EncoderInput:
        """Turn tokens into ids, with `</s>` after a sequence. If `fitting`, set `vocabulary_`."""
        n_threads = count_threads(self.n_jobs)
        text = encode(sequences, DEFAULT_TOKENIZER, n_threads, keep_empty_lines=True)
        bounds = np.append([0], np.flatnonzero(text.ids < 0) + 1)
        if (lengths := np.diff(bounds)).min() == 1:  # That sequence has nothing but its end.
            raise empty_sequence_error(int(lengths.argmin()))
        if fitting:
            if self.noise:
                raise ValueError("noise cannot be added to tokens; denoise with dropout instead")
            if not (n_words := np.count_nonzero(text.counts >= self.min_count)):
                raise ValueError(f"min_count={self.min_count} removes every token")
            self.vocabulary_ = with_special_tokens(text.keys, int(n_words))
            self.mean_ = np.zeros(0)
            self.scale_ = 1.0
            self.step_shape_ = ()
        return EncoderInput(token_ids(self._token_vocabulary(), text), np.float32, bounds)

    def _token_vocabulary(self) -> Keys:
        """Return `vocabulary_`, for code that runs only on tokens."""
        assert self.vocabulary_ is not None
        return self.vocabulary_

    @property
    def _cell_input_shape(self) -> PaddedShape:
        """The shape of a recurrent layer's input: a state's width for each gate."""
        return PaddedShape.aligned(GATES_PER_CELL[self.cell_], self.hidden_)

    def _encode(self, data: EncoderInput) -> np.ndarray:
        if not self.n_components_:  # A language model has no encoder.
            return np.empty((len(_sequence_lengths(data)), 0), data.result_dtype)
        return super()._encode(data)

    def _add_embedding(
        self, network: Network, name: str, tokens: np.ndarray, rng: NoiseRng, previous: bool = False
    ) -> Activations:
        """Add a layer that embeds each step's own token or, with `previous`, the one before it."""
        return network.embedding(
            name,
            tokens,
            n_words=len(self._token_vocabulary()),
            dim=self.hidden_,
            end_token=special_ids(self._token_vocabulary()).end,
            init_std=EMBEDDING_INIT_STD,
            left=1 if previous else 0,
            dropout=0 if rng is None else self.dropout,
        )

    def _add_encoder(
        self, network: Network, data: EncoderInput, rng: NoiseRng = None
    ) -> Activations:
        if self.vocabulary_ is None:
            x = self._add_noisy_input(network, data, rng)
        else:
            x = self._add_embedding(network, "encoder_embedding", data.rows, rng)
        x = network.dense("encoder_input", x, self._cell_input_shape)
        last_state = network.recurrent("encoder", x, last_only=True)
        return network.dense("code", last_state, PaddedShape.aligned(self.n_components_))

    def _add_decoder(self, network: Network, code: Activations) -> Activations:
        """Add the decoder of values, whose only input at each step is the code."""
        x = network.repeat_over_steps(network.dense("decoder_code", code, self._cell_input_shape))
        states = network.recurrent("decoder", x)
        return network.dense("output", states, PaddedShape.aligned(len(self.mean_)), OUTPUT_GAIN)

    def _add_token_decoder(
        self,
        network: Network,
        previous_tokens: Activations,
        code: Activations | None,
        initial_state: Activations | None = None,
    ) -> Activations:
        """Add the decoder of tokens, and return its states, from which a softmax predicts them."""
        x = network.dense("decoder_input", previous_tokens, self._cell_input_shape)
        if code is not None:
            projected_code = network.dense("decoder_code", code, self._cell_input_shape)
            x = network.repeat_over_steps(projected_code, add_to=x)
        return network.recurrent("decoder", x, initial_state=initial_state)

    def _add_layers_and_loss(
        self, network: Network, data: EncoderInput, rng: NoiseRng = None
    ) -> None:
        """Add the whole network. Tokens get a cross-entropy loss, with teacher forcing."""
        if self.vocabulary_ is None:
            super()._add_layers_and_loss(network, data, rng)
            return
        code = self._add_encoder(network, data, rng) if self.n_components_ else None
        previous = self._add_embedding(network, "decoder_embedding", data.rows, rng, previous=True)
        states = self._add_token_decoder(network, previous, code)
        counts = np.bincount(data.rows, minlength=len(self.vocabulary_))
        network.softmax_cross_entropy("output", states, data.rows, counts, N_NEGATIVES)

    def _decode_greedily(self, codes: np.ndarray, max_lengths: np.ndarray) -> list[list[Key]]:
        """Decode codes into tokens, taking the likeliest token at each step.

        The network has a single step. It is run again and again on the unfinished sequences, and
        reads `tokens` and `states`, which are updated in place in between.
        """
        n_codes = len(codes)
        end_token = special_ids(self._token_vocabulary()).end
        tokens = np.full(n_codes, end_token, np.int32)
        states = np.zeros((n_codes, self.hidden_), np.float32)
        network = self._new_network(Batching(n_codes, self.batch_size_))
        previous = self._add_embedding(network, "decoder_embedding", tokens, rng=None)
        code = network.input(codes, per_sample=True) if self.n_components_ else None
        state = network.input(states, per_sample=True)
        next_states = network.output(self._add_token_decoder(network, previous, code, state))

        sequences: list[list[int]] = [[] for _ in range(n_codes)]
        unfinished = np.arange(n_codes)
        length = 0
        while len(unfinished):
            network.run(unfinished)
            states[unfinished] = next_states[unfinished]
            logits = word_logits(self._weights, "output", states[unfinished])
            tokens[unfinished] = logits.argmax(axis=1)
            unfinished = unfinished[tokens[unfinished] != end_token]
            for i, token in zip(unfinished.tolist(), tokens[unfinished].tolist(), strict=True):
                sequences[i].append(token)
            length += 1
            unfinished = unfinished[max_lengths[unfinished] > length]
        return [self._token_vocabulary().at(sequence) for sequence in sequences]

    def _default_batch_size(self) -> int:
        return 64

    def _default_learning_rate(self) -> float:
        return super()._default_learning_rate() if self.cell_ == "gru" else 0.002

    def _baseline_loss(self, data: EncoderInput) -> float:
        """Return a step's loss under a model that knows only the mean, or the tokens' counts."""
        if self.vocabulary_ is None:
            return super()._baseline_loss(data)
        return unigram_entropy(np.bincount(data.rows))

    def _loss_scale(self) -> float:
        return super()._loss_scale() if self.vocabulary_ is None else 1

    def _check_loaded_sizes(self) -> None:
        super()._check_loaded_sizes()
        check_choice("its cell", self.cell_, GATES_PER_CELL)
        check_integer("its max_length_", self.max_length_, 1)
        if self.vocabulary_ is None and (self.step_shape_ or (1,)) != self.mean_.shape:
            raise ValueError(f"its mean_ is no step of shape {self.step_shape_}")

    def _dummy_input(self) -> EncoderInput:
        if self.vocabulary_ is None:
            return super()._dummy_input()
        return EncoderInput(np.zeros(1, np.int32), np.float32)

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("cell", self.cell, GATES_PER_CELL)
        check_integer("hidden", self.hidden, 1, MAX_LAYER_WIDTH)
        check_integer("min_count", self.min_count, 0)

    def _state(self) -> State:
        return super()._state() | {"vocabulary": self.vocabulary_ and self.vocabulary_.state()}

    def _load_network(self, state: State) -> None:
        self.vocabulary_ = state["vocabulary"] and Keys.from_state(state["vocabulary"])
        super()._load_network(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def _sequence_lengths(data: EncoderInput) -> NDArray[np.int64]:
    """Return the number of steps in each sequence. For tokens, that includes `</s>`."""
    assert data.bounds is not None
    return np.diff(data.bounds)
