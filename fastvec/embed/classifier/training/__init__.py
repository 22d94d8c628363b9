"""Trains the model of `TextClassifier`. docs/classifier-training.md describes the method."""
