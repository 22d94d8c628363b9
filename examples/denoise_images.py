"""Remove noise from images: reduce them with a model of clean ones, and restore them."""

import argparse

import numpy as np
from sklearn.datasets import load_digits

import fastvec as fv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images", nargs="?", help="a .npz file with images in x (default: digits)")
parser.add_argument("--limit", type=int, default=10_000, help="how many images to use")
parser.add_argument("--noise", type=float, default=0.25, help="its standard deviation")
parser.add_argument("-k", type=int, default=16, help="how many components")
args = parser.parse_args()

images = (np.load(args.images)["x"] if args.images else load_digits().data)[: args.limit]
images = (images.reshape(len(images), -1) / images.max()).astype(np.float32)
rng = np.random.default_rng(0)
train, clean = np.split(rng.permutation(images), [len(images) * 4 // 5])
noisy = (clean + args.noise * rng.standard_normal(clean.shape, np.float32)).clip(0, 1)


def report(name: str, restored: np.ndarray) -> None:
    print(f"{name:12} {-10 * np.log10(np.mean((restored.clip(0, 1) - clean) ** 2)):5.1f} dB")


print("Peak signal-to-noise ratio")
report("noisy", noisy)
for model in [
    fv.PCA(args.k),
    fv.NMF(args.k, random_state=0),
    fv.KernelPCA(4 * args.k, kernel="rbf", alpha=0.01, fit_inverse_transform=True, random_state=0),
    fv.Autoencoder(args.k, noise=args.noise, random_state=0),
]:
    report(type(model).__name__, model.inverse_transform(model.fit(train).transform(noisy)))
