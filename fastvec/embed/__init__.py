"""Trainers: from a corpus to vectors."""
