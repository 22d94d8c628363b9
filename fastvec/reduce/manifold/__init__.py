"""Neighbour embeddings: t-SNE and SNE."""
