"""From raw reviews to word vectors, sentence features, a classifier and a map of the reviews."""

import argparse
import json
from pathlib import Path

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastvec as fv

MAPPED = 10_000  # reviews

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("reviews", help="JSON Lines with a text and a label field")
parser.add_argument(
    "-o", "--output", type=Path, default="reviews.html", help="or .png, .svg or .pdf"
)
args = parser.parse_args()

with open(args.reviews, encoding="utf-8-sig") as file:
    reviews = map(json.loads, filter(str.strip, file))
    labels = {r["text"].replace("<br />", " "): r["label"] for r in reviews}  # no repeats
train, test, train_y, test_y = train_test_split([*labels], [*labels.values()], random_state=0)

corpus = fv.Corpus(train, tokenizer="words", lowercase=True)
vectors = fv.Word2Vec(window=10, epochs=10, random_state=0).fit(corpus).vectors_
print(f"{len(vectors):,} vectors from {corpus.n_tokens:,} words")

# The vectors remember their tokenizer, so the pipeline takes raw text.
features = make_pipeline(fv.TextEmbedder(vectors, weighting="sif"), StandardScaler())
classifier = make_pipeline(features, LogisticRegression()).fit(train, train_y)
print(f"accuracy on {len(test):,} unseen reviews: {classifier.score(test, test_y):.1%}")

rows = features.transform(test[:MAPPED])
picture = fv.plot.documents(test[:MAPPED], vectors=rows, labels=test_y[:MAPPED])
picture.save(args.output)
print("largest regions:", *(region.name for region in picture.regions[:5]), sep="\n  ")
print(f"map: {args.output}")
