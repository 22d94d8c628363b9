"""The text that the autoencoders' docstrings share."""

from fastvec.nn.training import TRAINING_ENTRIES

AUTOENCODER_ENTRIES = TRAINING_ENTRIES | {
    "n_components": """
        n_components : int, default 16
            The length of a code.
    """,
    "training_parameters": """
        noise : float, default 0.0
            For denoising: the standard deviation, in the data's own units, of Gaussian noise that
            training adds to the input. It needs dense values.
        dropout : float, default 0.0
            For denoising: the fraction of the input's values, sparse entries or tokens that
            training hides.
        epochs : int or None, default None
            The most passes over the data. None is 20, or as many as make 3,000 updates, up to 500.
        batch_size : int or None, default None
            The samples in one update. None is 128 rows, 64 sequences, or 64 images (down to 4
            large ones).
        learning_rate : float or None, default None
            Adam's peak rate, reached after a short warm-up, from which the rate falls to zero.
            None is 0.004, or 0.002 for the tanh cell, or up to 0.03 for a linear model.
    """,
    "fitted_attributes": """
        n_components_ : int
            The length of the fitted model's codes.
        batch_size_ : int
            The batch size that was used.
        learning_rate_ : float
            The peak learning rate that was given or chosen.
        mean_ : ndarray of shape (n_features,)
            The network sees `(X - mean_) / scale_`. Sparse rows are not centred.
        scale_ : float
            The root mean square of `X - mean_`: one number for all features.
        weights_ : dict of str to ndarray
            Each layer's weights and bias, with the axes of its input and then those of its output.
        loss_curve_ : list of float
            The training loss of each epoch: the mean squared error of a value, in the data's
            units, or for tokens the mean of -log P.
        validation_curve_ : list of float
            The loss of the held-out samples after each epoch. It is empty if there were none.
    """,
    "X": """
        X : array-like, sparse matrix or iterable
            The samples: rows, images or sequences, as the class describes.
    """,
    "codes": """
        X : array-like of shape (n_samples, n_components)
            The codes.
    """,
}
