"""Vectors for unseen words, from their character n-grams."""
