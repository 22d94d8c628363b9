"""`Phrases`: finding collocations, and joining them into single tokens."""

from fastvec._old_pickles import moved_names

__getattr__ = moved_names(__name__)
