"""`CountVectorizer` and `TfidfVectorizer`: sparse document-term matrices."""

from fastvec._old_pickles import moved_names

__getattr__ = moved_names(__name__)
