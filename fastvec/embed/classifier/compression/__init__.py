"""Prunes and quantises a classifier, with no data beyond its words and their counts."""
