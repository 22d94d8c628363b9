"""The subword tokenizers of static sentence models, as the `tokenizers` library saves them."""
