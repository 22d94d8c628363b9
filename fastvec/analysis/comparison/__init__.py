"""`fv.compare`: which words are used differently in two corpora."""
