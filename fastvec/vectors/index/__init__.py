"""The mutable `Index`: immutable segments, a tail for new rows, and a bitmap of the live ones."""
