"""Remove noise from images with a convolutional autoencoder, and with PCA; draw both."""

import argparse

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

import fastvec as fv

N_SHOWN = 10
PCA_SIZES = [8, 16, 32, 64, 128]


def shapes(n: int, rng: np.random.Generator, side: int = 28) -> np.ndarray:
    """Each image has a ring and a bar, of random places, sizes and brightness."""
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    across, down, offset = rng.uniform(-0.4, 0.4, (3, n, 1, 1))
    radius, angle, *brightness = rng.uniform(0, 1, (4, n, 1, 1))
    ring = np.hypot(x - across, y - down) - 0.25 - 0.3 * radius
    bar = x * np.cos(np.pi * angle) + y * np.sin(np.pi * angle) - offset
    strokes = np.clip(2 - 15 * np.abs([ring, bar]), 0, 1) * (0.6 + 0.4 * np.array(brightness))
    return strokes.max(axis=0).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="?", help="a .npy of n × height × width (default: shapes)")
    parser.add_argument("-n", type=int, default=10_000, help="use this many images")
    parser.add_argument("--noise", type=float, default=0.3, help="as a share of the range")
    parser.add_argument("-o", "--output", default="denoised.png")
    parser.add_argument("--epochs", type=int)
    args = parser.parse_args()

    rng = np.random.default_rng(0)
    images = np.load(args.images)[: args.n] if args.images else shapes(args.n, rng)
    train, clean = np.split(images, [len(images) * 9 // 10])
    low, high = float(images.min()), float(images.max())
    noise = args.noise * (high - low)
    noisy = clean + rng.normal(0, noise, clean.shape)

    def error(result: np.ndarray) -> float:
        return float(np.mean((result - clean) ** 2))

    def project(n_components: int) -> np.ndarray:
        pca = PCA(n_components, random_state=0).fit(train.reshape(len(train), -1))
        codes = pca.transform(noisy.reshape(len(noisy), -1))
        return pca.inverse_transform(codes).reshape(noisy.shape)

    model = fv.ConvAutoencoder(64, noise=noise, epochs=args.epochs, random_state=0).fit(train)
    rows = {
        "clean": clean,
        "noisy": noisy,
        "PCA, best size": min((project(k) for k in PCA_SIZES if k <= train[0].size), key=error),
        "autoencoder": model.reconstruct(noisy),
    }

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    for axes, (name, result) in zip(figure.subplots(4, N_SHOWN), rows.items(), strict=True):
        print(f"{name}: mean squared error {error(result):.4g}")
        for ax, image in zip(axes, result, strict=False):
            ax.imshow(image, cmap="gray", vmin=low, vmax=high)
            ax.set(xticks=[], yticks=[])
        axes[0].set_ylabel(
            f"{name}\nerror {error(result):.2g}", rotation=0, ha="right", va="center"
        )
    figure.savefig(args.output, dpi=90)


if __name__ == "__main__":
    main()
