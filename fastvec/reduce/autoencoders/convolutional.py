"""The convolutional autoencoder."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from fastvec.base import schema
from fastvec.base.inputs import check_finite
from fastvec.core.docstrings import fill_docstring
from fastvec.core.memory import ceil_div
from fastvec.nn.layer_stack import Activations
from fastvec.nn.network import Network
from fastvec.nn.parameters import PaddedShape
from fastvec.reduce.autoencoders.base import (
    OUTPUT_GAIN,
    RELU_GAIN,
    BaseAutoencoder,
    EncoderInput,
    LayerWidths,
    NoiseRng,
    add_hidden_layers,
    check_layer_widths,
    linear_learning_rate,
)
from fastvec.reduce.autoencoders.docstrings import AUTOENCODER_ENTRIES

FINAL_MAP_SIDE = 8  # by default, stages halve an image until its longer side is at most this
BATCH_PIXELS = 1 << 17  # the default batch has about this many, in 4 to 64 images


@fill_docstring(AUTOENCODER_ENTRIES)
@dataclass(eq=False, repr=False, kw_only=True)
class ConvAutoencoder(BaseAutoencoder):
    """Reduces images of one size: n × height × width, with or without channels last.

    Each stage of the encoder is a 3 × 3 convolution, 2 × 2 max pooling and a ReLU, and dense layers
    lead to the code. The decoder mirrors that with unpooling and transposed convolutions. An
    integer `random_state` gives the same model with any number of threads.

    Parameters
    ----------
    {n_components}
    filters : int, sequence of int or None, default None
        The number of filters in each stage. None is 16, 32, 64, 64, ..., for as many stages as
        bring the image down to 8 × 8. With `()`, the dense layers read the pixels.
    hidden : int, sequence of int or None, default None
        The widths of the dense hidden layers. None is one of 128, or of twice `n_components` if
        that is more. With `()`, the code is a linear map of the last feature maps.
    {training_parameters}
    {validation_fraction}
    {patience}
    {n_jobs}
    {random_state}
    {progress}

    Attributes
    ----------
    image_shape_ : tuple of int
        The shape of one training image.
    filters_ : tuple of int
        The number of filters in each stage.
    hidden_ : tuple of int
        The widths of the encoder's dense hidden layers.
    {fitted_attributes}
    n_features_in_ : int
        The number of values in one image.

    Examples
    --------
    >>> import fastvec as fv
    >>> import numpy as np
    >>> images = np.random.default_rng(0).integers(256, size=(20, 12, 12), dtype=np.uint8)
    >>> model = fv.ConvAutoencoder(4, epochs=5, random_state=0).fit(images)
    >>> model.transform(images).shape
    (20, 4)
    >>> model.reconstruct(images).shape
    (20, 12, 12)
    """

    _stored: ClassVar[dict[str, schema.Rule]] = BaseAutoencoder._stored | dict.fromkeys(
        ["image_shape_", "filters_", "hidden_"], schema.plain(tuple)
    )

    filters: LayerWidths | None = None
    hidden: LayerWidths | None = None

    if TYPE_CHECKING:
        image_shape_: tuple[int, ...] = field(init=False)
        filters_: tuple[int, ...] = field(init=False)
        hidden_: tuple[int, ...] = field(init=False)

    def _prepare_input(self, X: Any, fitting: bool) -> EncoderInput:
        """Check images, and flatten each to a row."""
        if isinstance(X, list | tuple) and len(shapes := {np.shape(image) for image in X}) > 1:
            raise ValueError(f"the images must have one shape; got {sorted(shapes)[:2]}")
        images = X
        # scikit-learn's check would return a plain array as it is, and slow down a single image.
        if not (type(X) is np.ndarray and X.dtype.kind in "uif" and X.size and X.ndim):
            images = check_array(
                X,
                allow_nd=True,
                ensure_2d=False,
                ensure_all_finite=False,
                input_name="X",
                estimator=self,
            )
        check_finite(self, images)
        if images.ndim not in (3, 4) or not images.size:
            raise ValueError(
                "expected images as n × height × width, with or without channels last; "
                f"got shape {images.shape}"
            )
        if fitting:
            self._choose_layers(images.shape[1:])
        elif _with_channels(images.shape[1:]) != _with_channels(self.image_shape_):
            raise ValueError(
                f"this model takes images of shape {self.image_shape_}; got {images.shape[1:]}"
            )
        return self._prepare_dense_rows(images.reshape(len(images), -1), fitting)

    def _choose_layers(self, image_shape: tuple[int, ...]) -> None:
        """Record the images' shape, and set `filters_` and `hidden_`, filling in their defaults."""
        self.image_shape_ = image_shape
        self.n_features_in_ = math.prod(image_shape)
        n_stages = max(1, math.ceil(math.log2(max(image_shape[:2]) / FINAL_MAP_SIDE)))
        default_filters = [min(16 << stage, 64) for stage in range(n_stages)]
        filters = default_filters if self.filters is None else self.filters
        hidden = max(128, 2 * self.n_components_) if self.hidden is None else self.hidden
        self.filters_ = check_layer_widths("filters", filters)
        self.hidden_ = check_layer_widths("hidden", hidden)

    def _stage_shapes(self) -> list[PaddedShape]:
        """Return the shape of the image, and then that of its feature maps after each stage."""
        if not self.filters_:  # A dense layer reads the image, and needs it as one padded row.
            return [PaddedShape.aligned(len(self.mean_))]
        height, width, channels = _with_channels(self.image_shape_)
        shapes = [PaddedShape.packed(height, width, channels)]
        for n_filters in self.filters_:
            height = ceil_div(height, 2)
            width = ceil_div(width, 2)
            shapes.append(PaddedShape.aligned(height, width, n_filters))
        return shapes

    def _add_encoder(
        self, network: Network, data: EncoderInput, rng: NoiseRng = None
    ) -> Activations:
        x = self._add_noisy_input(network, data, rng, shape=self._stage_shapes()[0])
        for stage, n_filters in enumerate(self.filters_):
            maps = network.convolution(f"convolution_{stage}", x, n_filters)
            # A ReLU after the pooling gives the same as one before it, for a quarter of the work.
            x = network.relu(network.max_pool(maps))
        x = add_hidden_layers(network, "encoder", x, self.hidden_)
        return network.dense("code", x, PaddedShape.aligned(self.n_components_))

    def _add_decoder(self, network: Network, code: Activations) -> Activations:
        *larger_shapes, smallest_shape = self._stage_shapes()
        x = add_hidden_layers(network, "decoder", code, self.hidden_[::-1])
        if not self.filters_:
            return network.dense("output", x, smallest_shape, OUTPUT_GAIN)
        x = network.dense("maps", x, smallest_shape, RELU_GAIN)
        for stage, shape in reversed(list(enumerate(larger_shapes))):
            x = network.unpool(network.relu(x), height=shape.axes[0], width=shape.axes[1])
            gain = RELU_GAIN if stage else OUTPUT_GAIN
            x = network.transposed_convolution(f"transposed_{stage}", x, shape, gain)
        return x

    def _to_data_units(self, rows: NDArray[np.float32], dtype: DTypeLike) -> np.ndarray:
        """Undo the standardisation of the decoder's rows, and reshape them into images."""
        return super()._to_data_units(rows, dtype).reshape(-1, *self.image_shape_)

    def _default_batch_size(self) -> int:
        return int(np.clip(BATCH_PIXELS // math.prod(self.image_shape_[:2]), 4, 64))

    def _default_learning_rate(self) -> float:
        if self.filters_ or self.hidden_:
            return super()._default_learning_rate()
        return linear_learning_rate(len(self.mean_))

    def _check_loaded_sizes(self) -> None:
        super()._check_loaded_sizes()
        for name in ("image_shape_", "filters_", "hidden_"):
            check_layer_widths(f"its {name}", getattr(self, name))
        if len(self.image_shape_) not in (2, 3) or math.prod(self.image_shape_) != len(self.mean_):
            raise ValueError(f"its mean_ is no image of shape {self.image_shape_}")

    def _check_options(self) -> None:
        super()._check_options()
        if self.filters is not None:
            check_layer_widths("filters", self.filters)
        if self.hidden is not None:
            check_layer_widths("hidden", self.hidden)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def _with_channels(image_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return (height, width, channels). An image without that axis has one channel."""
    return (*image_shape, 1)[:3]
