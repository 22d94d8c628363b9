"""The error for a string that holds half of a character, and so has no UTF-8."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def explaining_surrogates() -> Iterator[None]:
    """Replace the error for a lone surrogate by one that shows the text, and a remedy."""
    try:
        yield
    except UnicodeEncodeError as error:
        if "surrogates" not in error.reason:
            raise
        raise ValueError(
            f"the text {error.object[max(0, error.start - 40) : error.end + 10]!r} holds half of a "
            "character; drop such halves with text.encode(errors='ignore').decode()"
        ) from None
