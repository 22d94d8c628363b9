"""Recover three signals from three mixtures of them, which ICA can do and PCA cannot."""

import numpy as np
import scipy.signal

import fastvec as fv

rng = np.random.default_rng(0)
time = np.linspace(0, 40, 20_000)
signals = {
    "sine": np.sin(2 * time),
    "square": scipy.signal.square(3 * time),
    "sawtooth": scipy.signal.sawtooth(7 * time),
}
sources = np.column_stack(list(signals.values()))
mixing = np.array([[1, 1, 1], [0.5, 2, 1], [1.5, 1, 2]])
recordings = sources @ mixing.T + 0.02 * rng.standard_normal(sources.shape)

print("Each signal's best correlation with a recovered one")
print(f"{'':8}", *(f"{name:>8}" for name in signals))
for model in fv.PCA(3), fv.FastICA(3, random_state=0):
    recovered = model.fit_transform(recordings)  # in any order, and with either sign
    correlations = abs(np.corrcoef(sources.T, recovered.T)[:3, 3:]).max(axis=1)
    print(f"{type(model).__name__:8}", *(f"{r:8.3f}" for r in correlations))
