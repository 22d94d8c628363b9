"""Doc2Vec: vectors for whole documents, trained on the shared SGD loop."""
