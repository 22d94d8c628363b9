"""Find topics in reviews with NMF, and show each one's words and its most typical review."""

import argparse
import json

import fastvec as fv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("reviews", help="JSON Lines with a text field")
parser.add_argument("-k", type=int, default=15, help="how many topics")
args = parser.parse_args()

with open(args.reviews, encoding="utf-8") as file:
    texts = [json.loads(line)["text"].replace("<br />", " ") for line in file]

vectorizer = fv.TfidfVectorizer(stop_words="english", min_df=5)
model = fv.NMF(args.k, random_state=0)
weights = model.fit_transform(vectorizer.fit_transform(texts))  # reviews × topics

for words, topic in zip(model.top_words(vectorizer, k=8), weights.T, strict=True):
    print(*words)
    print(f"    {texts[topic.argmax()]:.90}")
