"""From raw Chinese text to word vectors, analogies and a map. Needs the chinese and plot extras."""

import argparse
from pathlib import Path

import fastvec as fv

ANALOGIES = [("爸爸", "妈妈", "儿子"), ("大", "小", "高"), ("好", "差", "喜欢")]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("text", help="a file, folder or glob of text with no spaces between words")
parser.add_argument("--encoding", default="utf-8", help="such as gb18030")
parser.add_argument("--questions", help="a file of analogies to score, four words to a line")
parser.add_argument("-o", "--output", type=Path, default="chinese.html", help="or .png or .svg")
args = parser.parse_args()

corpus = fv.Corpus(args.text, tokenizer="chinese", lowercase=True, encoding=args.encoding)
vectors = fv.Word2Vec(epochs=20, random_state=0).fit(corpus).vectors_
print(f"{len(vectors):,} vectors from {corpus.n_tokens:,} words")

for a, b, c in ANALOGIES:
    if all(word in vectors for word in (a, b, c)):
        print(f"{a} : {b} :: {c} :", *(word for word, _ in vectors.analogy(a, b, c, k=3)))
if args.questions:
    print(fv.evaluate.analogies(vectors, args.questions))

fv.plot.words(vectors, top=1000).save(args.output)
print(f"map: {args.output}")
