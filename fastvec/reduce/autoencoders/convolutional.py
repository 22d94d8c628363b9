"""The convolutional autoencoder."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

from fastvec.base import schema
from fastvec.base.inputs import check_finite
from fastvec.nn.network import Network, Value
from fastvec.nn.weights import Shape
from fastvec.reduce.autoencoders.base import (
    LAST_GAIN,
    RELU_GAIN,
    BaseAutoencoder,
    Data,
    Generator,
    Widths,
    add_hidden,
    widths,
)

SMALLEST_SIDE = 8  # by default, stages halve an image until its longer side is at most this
BATCH_PIXELS = 1 << 17


@dataclass(eq=False, repr=False, kw_only=True)
class ConvAutoencoder(BaseAutoencoder):
    """Reduces images of one size: n × height × width, with or without channels last.

    Each stage of the encoder is a 3 × 3 convolution and 2 × 2 max pooling, and dense layers lead
    to the code. The decoder mirrors that with unpooling and transposed convolutions.

    Attributes:
        filters: the number of filters in each stage. None is 16, 32, 64, 64, ..., for as many
            stages as bring the image down to 8 × 8.
        hidden: the widths of the dense layers; None is 128, or more for long codes.
            `BaseAutoencoder` describes the other options.
    """

    _stored: ClassVar[dict[str, schema.Rule]] = BaseAutoencoder._stored | dict.fromkeys(
        ["image_shape_", "filters_", "hidden_"], schema.plain(tuple)
    )

    filters: Widths = None
    hidden: Widths = None

    def _read(self, X: Any, fitting: bool) -> Data:
        if isinstance(X, list | tuple) and len(shapes := {np.shape(image) for image in X}) > 1:
            raise ValueError(f"the images must have one shape; got {sorted(shapes)[:2]}")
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
            self.image_shape_, self.n_features_in_ = images.shape[1:], images[0].size
            n_stages = max(1, math.ceil(math.log2(max(images.shape[1:3]) / SMALLEST_SIDE)))
            usual = [min(16 << stage, 64) for stage in range(n_stages)]
            self.filters_ = widths("filters", usual if self.filters is None else self.filters)
            hidden = max(128, 2 * self.n_components_) if self.hidden is None else self.hidden
            self.hidden_ = widths("hidden", hidden)
        elif (*images.shape[1:], 1)[:3] != self._shapes()[0].axes:
            raise ValueError(
                f"this model takes images of shape {self.image_shape_}; got {images.shape[1:]}"
            )
        return self._dense_data(images.reshape(len(images), -1), fitting)

    def _shapes(self) -> list[Shape]:
        """Return the shape of the image, and of its maps after each stage."""
        height, width, channels = (*self.image_shape_, 1)[:3]
        shapes = [Shape.exact(height, width, channels)]
        for n_filters in self.filters_:
            height, width = -(-height // 2), -(-width // 2)
            shapes.append(Shape.of(height, width, n_filters))
        return shapes

    def _encode(self, network: Network, data: Data, rng: Generator = None) -> Value:
        x = self._add_input(network, data, rng, self._shapes()[0])
        for stage, n_filters in enumerate(self.filters_):
            # Rectifying after pooling gives the same, for a quarter of the work.
            x = network.relu(network.pool(network.convolve(f"convolution_{stage}", x, n_filters)))
        x = add_hidden(network, "encoder", x, self.hidden_)
        return network.dense("code", x, Shape.of(self.n_components_))

    def _decode(self, network: Network, code: Value) -> Value:
        *shapes, smallest = self._shapes()
        x = add_hidden(network, "decoder", code, self.hidden_[::-1])
        x = network.dense("maps", x, smallest, RELU_GAIN)
        for stage, shape in reversed(list(enumerate(shapes))):
            x = network.unpool(network.relu(x), *shape.axes[:2])
            gain = RELU_GAIN if stage else LAST_GAIN
            x = network.convolve_transposed(f"transposed_{stage}", x, shape, gain)
        return x

    def _restore(self, rows: NDArray[np.float32], dtype: Any) -> np.ndarray:
        return super()._restore(rows, dtype).reshape(-1, *self.image_shape_)

    def _usual_batch_size(self) -> int:
        return int(np.clip(BATCH_PIXELS // math.prod(self.image_shape_[:2]), 4, 64))

    def _blank(self) -> Data:
        for name in ("image_shape_", "filters_", "hidden_"):
            widths(f"its {name}", getattr(self, name))
        if len(self.image_shape_) not in (2, 3) or math.prod(self.image_shape_) != len(self.mean_):
            raise ValueError(f"its mean_ is no image of shape {self.image_shape_}")
        return super()._blank()

    def _check_options(self) -> None:
        super()._check_options()
        for name in ("filters", "hidden"):
            if getattr(self, name) is not None:
                widths(name, getattr(self, name))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
