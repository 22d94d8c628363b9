"""What the stored pickles were asked when they were written, and must still answer."""

import numpy as np

import fastvec as fv

ROWS = np.random.default_rng(0).random((24, 4))
TEXTS = ["the cat sat in new york", "a dog ran to new york"]


def answer(model):
    if isinstance(model, fv.Corpus):
        return model.ids
    if isinstance(model, fv.Vectors):
        return model.embed([*TEXTS, "cats"])
    if isinstance(model, fv.Phrases):
        return np.array([len(model[text]) for text in TEXTS])
    if isinstance(model, fv.WindowLM):
        return model.perplexity(TEXTS)
    if isinstance(model, fv.Word2Vec):
        return np.append(answer(model.vectors_), model.predict("cat", 1)[0][1])
    if isinstance(model, fv.GloVe | fv.Eigenwords):
        return answer(model.vectors_)
    if isinstance(model, fv.TextEmbedder):
        return model.transform(TEXTS)
    if isinstance(model, fv.CountVectorizer | fv.TfidfVectorizer):
        return model.transform(TEXTS).toarray()
    if isinstance(model, fv.ConvAutoencoder):
        return model.transform(ROWS.reshape(6, 4, 4))
    if isinstance(model, fv.RecurrentAutoencoder):
        return model.transform(ROWS.reshape(6, 4, 4))
    return model.transform(ROWS[:3])
