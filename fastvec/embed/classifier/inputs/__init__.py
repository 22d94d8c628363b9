"""What `TextClassifier` is given: texts, labels, and files and tables that hold both."""
