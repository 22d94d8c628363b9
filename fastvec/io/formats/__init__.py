"""Other programs' files: plain keys and arrays in and out."""
