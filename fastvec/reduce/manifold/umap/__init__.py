"""UMAP: a weighted neighbour graph, its spectral start, and its layout by gradient descent."""
