"""Reduce TF-IDF with each reducer before a classifier, and compare accuracy and time."""

import argparse
import json
import time

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastvec as fv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("reviews", help="JSON Lines with a text field, and a label of 0 or 1")
parser.add_argument("-k", type=int, default=100, help="how many components")
args = parser.parse_args()

with open(args.reviews, encoding="utf-8") as file:
    labels = {review["text"]: review["label"] for review in map(json.loads, file)}  # no repeats
train, test, train_y, test_y = train_test_split([*labels], [*labels.values()], random_state=0)
vectorizer = fv.TfidfVectorizer(min_df=5, sublinear_tf=True, dtype=np.float32)
train, test = vectorizer.fit_transform(train), vectorizer.transform(test)

k, seeded = args.k, {"random_state": 0}
svd = fv.TruncatedSVD(k, **seeded)  # first, for the reducers that need dense rows
reducers = {
    "none": [],
    "PCA": [fv.PCA(k, **seeded)],
    "TruncatedSVD": [svd],
    "KernelPCA": [fv.KernelPCA(k, kernel="cosine", **seeded)],
    "NMF": [fv.NMF(k, **seeded)],
    "GaussianRandomProjection": [fv.GaussianRandomProjection(k, **seeded)],
    "SparseRandomProjection": [fv.SparseRandomProjection(k, dense_output=True, **seeded)],
    "RandomFourierFeatures": [fv.RandomFourierFeatures(k, gamma=0.1, **seeded)],
    "SVD, FastICA": [svd, fv.FastICA(**seeded)],
    "SVD, LDA": [svd, fv.LinearDiscriminantAnalysis()],
    "SVD, CCA": [svd, fv.CCA(1)],
    "SVD, Autoencoder": [svd, fv.Autoencoder(k // 2, **seeded)],
}

print(f"{'reducer':26} {'columns':>7} {'accuracy':>8} {'seconds':>7}")
for name, steps in reducers.items():
    start, rows, new_rows = time.perf_counter(), train, test
    for step in steps:
        rows, new_rows = step.fit(rows, train_y).transform(rows), step.transform(new_rows)
    scaler = [StandardScaler()] if steps else []
    classifier = make_pipeline(*scaler, LogisticRegression(max_iter=1000)).fit(rows, train_y)
    accuracy = classifier.score(new_rows, test_y)
    print(f"{name:26} {rows.shape[1]:7,} {accuracy:8.1%} {time.perf_counter() - start:7.2f}")
