"""Draw an autoencoder's two-dimensional code beside PCA's."""

import argparse

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import fastvec as fv


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", nargs="?", help="a .npz with rows x and classes y (default: digits)"
    )
    parser.add_argument("-o", "--output", default="codes.png")
    parser.add_argument("--epochs", type=int)
    args = parser.parse_args()
    x, y = map(np.load(args.data).get, "xy") if args.data else load_digits(return_X_y=True)
    classes, y = np.unique(y, return_inverse=True)

    models = {"PCA": PCA(2), "autoencoder": fv.Autoencoder(2, epochs=args.epochs, random_state=0)}
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    for ax, (name, model) in zip(figure.subplots(1, 2), models.items(), strict=True):
        codes = model.fit_transform(x)
        error = np.mean((model.inverse_transform(codes) - x) ** 2)
        print(title := f"{name}: mean squared error {error:.3g}")
        size = min(8, 15_000 / len(x))
        points = ax.scatter(*codes.T, c=y, s=max(size, 1), cmap="tab10", linewidths=0)
        ax.set(title=title, xticks=[], yticks=[])
    figure.legend(points.legend_elements(num=None)[0], classes, loc="outside right", frameon=False)
    figure.savefig(args.output, dpi=90)


if __name__ == "__main__":
    main()
