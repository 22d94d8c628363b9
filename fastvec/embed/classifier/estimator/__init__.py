"""The parts of `TextClassifier` around its model: options, fits, results and clusters."""
