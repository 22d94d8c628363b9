"""Trains the model of `TextClassifier`. docs/internals/classifier-training.md has the method."""
