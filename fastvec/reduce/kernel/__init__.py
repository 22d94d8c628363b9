"""Kernel PCA and random Fourier features."""
