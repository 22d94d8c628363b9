"""Compressed rows: how they are held, and how their codes are chosen."""
