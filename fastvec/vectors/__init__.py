"""Sets of vectors, and all that can be asked of them."""
