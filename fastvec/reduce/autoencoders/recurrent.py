"""The recurrent autoencoder, for sequences of values or of tokens."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec.base import schema
from fastvec.core.keys import Key, Keys
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_choice, check_integer
from fastvec.nn.batches import Batches
from fastvec.nn.network import GATES, Network, Value
from fastvec.nn.sequences import as_sequences, empty_sequence, holds_tokens, value_rows
from fastvec.nn.tokens import marks, token_rows, unigram_loss, with_marks, word_scores
from fastvec.nn.training import MAX_WIDTH
from fastvec.nn.weights import Shape
from fastvec.reduce.autoencoders.base import LAST_GAIN, BaseAutoencoder, Data, Generator
from fastvec.text.encoding import encode
from fastvec.text.tokenizer import DEFAULT_TOKENIZER

NOISE_WORDS = 512  # of the sampled softmax
EMBEDDING_SPREAD = 0.5


@dataclass(eq=False, repr=False, kw_only=True)
class RecurrentAutoencoder(BaseAutoencoder):
    """Reduces sequences: n × steps × features, or a list of sequences of any lengths.

    Strings are split at white space, and integers are tokens unless they come in rows. The code
    is a linear map of the encoder's last state, and the decoder gets it at every step. For tokens
    it also gets the previous token, so with `n_components=0` it is a language model.

    Attributes:
        cell: "gru" or "tanh".
        hidden: the width of a state, and of a token's embedding.
        min_count: rarer tokens become `<unk>`. `BaseAutoencoder` describes the other options.
        vocabulary_: the tokens, with `</s>` and `<unk>`; None for values.
        max_length_: of a training sequence.
    """

    _stored: ClassVar[dict[str, schema.Rule]] = BaseAutoencoder._stored | {
        "cell_": schema.plain(str),
        "hidden_": schema.plain(int),
        "max_length_": schema.plain(int),
        "step_shape_": schema.plain(tuple),
    }
    _fewest_components = 0

    cell: Literal["gru", "tanh"] = "gru"
    hidden: int = 128
    min_count: int = 1
    vocabulary_: Keys | None = field(init=False)

    def transform(self, X: Any) -> np.ndarray:
        """Return a code for each sequence."""
        return self._codes(self._read_fitted(X))

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        sequences = as_sequences(X)  # which may be read only once
        return self.fit(sequences).transform(sequences)

    def inverse_transform(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """Return the sequence that each code stands for.

        Values come as one array, with `max_length_` steps or as many as `lengths` says; a length
        for each code gives a list. Tokens come as lists: each is the likeliest after those before
        it, up to the end mark or the length.
        """
        codes = self._read_codes(X)
        given = np.asarray(self.max_length_ if lengths is None else lengths)
        if (
            given.shape not in [(), (len(codes),)]
            or given.dtype.kind not in "iu"
            or given.min() < 1
        ):
            raise ValueError(
                f"lengths must be a positive integer, or {len(codes)} of them; got {lengths!r:.60}"
            )
        each = np.broadcast_to(given, len(codes))
        if self.vocabulary_ is not None:
            blocks = row_blocks(len(codes), len(self.vocabulary_), 1 << 24)
            return [x for rows in blocks for x in self._generate(codes[rows], each[rows])]
        check_fits_memory(
            4 * each.sum(dtype=float) * len(self.mean_), "the result", "lower lengths"
        )
        bounds = np.append(0, each.cumsum(dtype=np.int64))
        network = self._network(Batches(len(codes), bounds, self.batch_size_))
        rows = self._result(network, self._decode(network, network.read(codes, per_sample=True)))
        steps = self._restore(rows, codes.dtype).reshape(-1, *self.step_shape_)
        if given.ndim:
            return np.split(steps, bounds[1:-1])
        return steps.reshape(len(codes), -1, *self.step_shape_)

    def reconstruct(self, X: Any) -> Any:
        """Encode and decode, which denoises. Sequences of values keep their lengths."""
        data = self._read_fitted(X)
        if self.vocabulary_ is not None:
            return self.inverse_transform(self._codes(data))
        lengths = np.diff(np.asarray(data.bounds))
        is_block = len(getattr(X, "shape", ())) > 1
        return self.inverse_transform(self._codes(data), lengths[0] if is_block else lengths)

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """Return minus each sequence's mean squared error or, for tokens, log P(sequence | code).

        That includes the end mark, and is exactly normalised. With `n_components=0` it is
        log P(sequence).
        """
        data = self._read_fitted(X)
        scores = self._scores(data)
        return scores / np.diff(np.asarray(data.bounds)) if self.vocabulary_ is None else scores

    def _read(self, X: Any, fitting: bool) -> Data:
        sequences = as_sequences(X)
        is_tokens = holds_tokens(sequences) if fitting else self.vocabulary_ is not None
        data = (self._read_tokens if is_tokens else self._read_values)(sequences, fitting)
        if fitting:
            self.cell_, self.hidden_ = self.cell, int(self.hidden)
            self.max_length_ = int(np.diff(np.asarray(data.bounds)).max()) - is_tokens
        return data

    def _read_values(self, sequences: Any, fitting: bool) -> Data:
        rows, bounds, shape = value_rows(sequences)
        if fitting:
            if not self.n_components_:
                raise ValueError("n_components=0 needs tokens; values need a code of 1 or more")
            self.vocabulary_, self.step_shape_, self.n_features_in_ = None, shape, rows.shape[1]
        elif rows.shape[1] != len(self.mean_):
            raise ValueError(f"a step must have {len(self.mean_)} values; got {rows.shape[1]}")
        return self._dense_data(rows, fitting, bounds)

    def _read_tokens(self, sequences: Any, fitting: bool) -> Data:
        text = encode(
            sequences, DEFAULT_TOKENIZER, count_threads(self.n_jobs), keep_empty_lines=True
        )
        bounds = np.append(0, np.flatnonzero(text.ids < 0) + 1)
        if (lengths := np.diff(bounds)).min() == 1:
            raise empty_sequence(int(lengths.argmin()))
        if fitting:
            if self.noise:
                raise ValueError("noise cannot be added to tokens; denoise with dropout instead")
            if not (n_words := np.count_nonzero(text.counts >= self.min_count)):
                raise ValueError(f"min_count={self.min_count} removes every token")
            self.vocabulary_ = with_marks(text.keys, int(n_words))
            self.mean_, self.scale_, self.step_shape_ = np.zeros(0), 1.0, ()
        return Data(token_rows(self._keys, text), np.float32, bounds)

    @property
    def _keys(self) -> Keys:
        assert self.vocabulary_ is not None
        return self.vocabulary_

    @property
    def _gates(self) -> Shape:
        return Shape.of(GATES[self.cell_], self.hidden_)

    def _codes(self, data: Data) -> np.ndarray:
        network = self._network(data.batches(self.batch_size_))
        if not self.n_components_:
            return np.empty((network.batches.n_samples, 0), data.dtype)
        return self._result(network, self._encode(network, data)).astype(data.dtype, copy=False)

    def _embed(self, network: Network, name: str, tokens: Any, left: int, rng: Generator) -> Value:
        table, end = (len(self._keys), self.hidden_), marks(self._keys)[0]
        dropout = self.dropout * bool(rng)
        return network.window(
            name, tokens, table, end, left, spread=EMBEDDING_SPREAD, dropout=dropout
        )

    def _encode(self, network: Network, data: Data, rng: Generator = None) -> Value:
        if self.vocabulary_ is None:
            x = self._add_input(network, data, rng)
        else:
            x = self._embed(network, "encoder_embedding", data.rows, 0, rng)
        state = network.recur("encoder", network.dense("encoder_input", x, self._gates), last=True)
        return network.dense("code", state, Shape.of(self.n_components_))

    def _decode(self, network: Network, code: Value) -> Value:
        x = network.repeat(network.dense("decoder_code", code, self._gates))
        states = network.recur("decoder", x)
        return network.dense("output", states, Shape.of(len(self.mean_)), LAST_GAIN)

    def _decode_tokens(
        self, network: Network, previous: Value, code: Value | None, initial: Value | None = None
    ) -> Value:
        x = network.dense("decoder_input", previous, self._gates)
        if code is not None:
            x = network.repeat(network.dense("decoder_code", code, self._gates), onto=x)
        return network.recur("decoder", x, initial=initial)

    def _add_loss(self, network: Network, data: Data, rng: Generator = None) -> None:
        if self.vocabulary_ is None:
            return super()._add_loss(network, data, rng)
        code = self._encode(network, data, rng) if self.n_components_ else None
        previous = self._embed(network, "decoder_embedding", data.rows, 1, rng)
        states = self._decode_tokens(network, previous, code)
        counts = np.bincount(data.rows, minlength=len(self._keys))
        network.softmax("output", states, data.rows, counts, NOISE_WORDS)

    def _generate(self, codes: np.ndarray, lengths: np.ndarray) -> list[list[Key]]:
        """Decode greedily, with a network of one step that reads its inputs anew."""
        end, n = marks(self._keys)[0], len(codes)
        tokens, states = np.full(n, end, np.int32), np.zeros((n, self.hidden_), np.float32)
        network = self._network(Batches(n, None, self.batch_size_))
        previous = self._embed(network, "decoder_embedding", tokens, 0, None)
        code = network.read(codes, per_sample=True) if self.n_components_ else None
        initial = network.read(states, per_sample=True)
        next_states = network.write(self._decode_tokens(network, previous, code, initial))
        sequences: list[list[int]] = [[] for _ in range(n)]
        going, length = np.arange(n), 0
        while len(going):
            network.run(going)
            states[going] = next_states[going]
            tokens[going] = word_scores(self._weights, "output", states[going]).argmax(axis=1)
            going, length = going[tokens[going] != end], length + 1
            for i, token in zip(going.tolist(), tokens[going].tolist(), strict=True):
                sequences[i].append(token)
            going = going[lengths[going] > length]
        return [self._keys.at(sequence) for sequence in sequences]

    def _usual_batch_size(self) -> int:
        return 64

    def _usual_rate(self) -> float:
        return super()._usual_rate() if self.cell_ == "gru" else 0.002

    def _ignorant_loss(self, data: Data) -> float:
        if self.vocabulary_ is None:
            return super()._ignorant_loss(data)
        return unigram_loss(np.bincount(data.rows))

    def _loss_unit(self) -> float:
        return super()._loss_unit() if self.vocabulary_ is None else 1

    def _blank(self) -> Data:
        check_choice("its cell", self.cell_, GATES)
        check_integer("its max_length_", self.max_length_, 1)
        if self.vocabulary_ is not None:
            return Data(np.zeros(1, np.int32), np.float32)
        if (self.step_shape_ or (1,)) != self.mean_.shape:
            raise ValueError(f"its mean_ is no step of shape {self.step_shape_}")
        return super()._blank()

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("cell", self.cell, GATES)
        check_integer("hidden", self.hidden, 1, MAX_WIDTH)
        check_integer("min_count", self.min_count, 0)

    def _state(self) -> State:
        state = super()._state()
        return state | {"vocabulary": self.vocabulary_ and self.vocabulary_.state()}

    def _load(self, state: State) -> None:
        self.vocabulary_ = state["vocabulary"] and Keys.from_state(state["vocabulary"])
        super()._load(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
