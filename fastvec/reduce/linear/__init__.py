"""Linear reducers: PCA, the truncated SVD, ICA, LDA and CCA."""
