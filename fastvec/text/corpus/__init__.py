"""`Corpus`: text that is read once and kept as word ids, here or on a cluster."""

from fastvec._old_pickles import moved_names

__getattr__ = moved_names(__name__)
