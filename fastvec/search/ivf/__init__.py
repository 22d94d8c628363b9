"""Approximate search in an inverted file (IVF) that calibrates itself to a recall."""
