"""Reads the pickles that gensim saves, without importing or calling anything that they name."""
