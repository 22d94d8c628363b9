"""Neighbour embeddings: UMAP, t-SNE and SNE."""
