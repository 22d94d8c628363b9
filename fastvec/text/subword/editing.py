"""Takes tokens out of a subword tokenizer, and puts new ones in."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.core.state import State
from fastvec.text.subword import library
from fastvec.text.subword.definition import BYTE_TOKENS, Definition, encode_settings


def prune(definition: Definition, is_wanted: NDArray[np.bool_]) -> tuple[Definition, np.ndarray]:
    """Return a tokenizer with the wanted tokens, and the old id of each of its tokens.

    A text whose tokens are all wanted is split as before. For that, and so that any text can be
    split, these stay too: the unknown token, the single bytes, and the parts from which BPE merges
    a wanted token. None of them spells anything that the wanted tokens do not.
    """
    tokens = definition.tokens
    is_kept = np.append(is_wanted, False)  # An absent token has the id -1, which is the extra one.
    is_kept[definition.unknown_id] = True
    is_kept[tokens.find(_alphabet(definition))] = True
    is_kept = is_kept[:-1]
    merges = definition.merges
    while not is_kept[parts := merges[is_kept[merges[:, 2]], :2]].all():
        is_kept[parts] = True

    old_ids = np.flatnonzero(is_kept)
    new_ids = (np.cumsum(is_kept) - 1).astype(np.int32)
    settings = definition.settings
    added = [token for token in settings["added"] if is_kept[tokens.find_one(token["content"])]]
    pruned = Definition(
        encode_settings(settings | {"added": added}),
        tokens.take(old_ids),
        int(is_kept[: definition.n_model_tokens].sum()),
        definition.scores[is_kept[: len(definition.scores)]],
        new_ids[merges[is_kept[merges[:, 2]]]],
    )
    return pruned, old_ids


def _alphabet(definition: Definition) -> list[str]:
    """Return the tokens that stand for single bytes, and a marker of spaces."""
    if b'"ByteLevel"' not in definition.settings_json.tobytes():
        return [*BYTE_TOKENS, "▁"]
    return [chr(code) for code in range(0x21, 0x144)]  # GPT-2 writes the 256 bytes with these.


def add_tokens(definition: Definition, new_tokens: list[str]) -> Definition:
    """Return a tokenizer that also gives these tokens, which it does not have yet.

    A token in the model's own spelling, such as "##ing" or "▁cat", joins the model. Any other
    becomes an added token, which is matched where a text has it as whole words.
    """
    whole = library.load_whole(definition)
    steps = library.load_steps(definition)

    def cut(text: str) -> list[str]:
        return steps.cut(steps.normalize(text))

    marker = "".join(cut("a a")[-1:]).removesuffix("a")[-1:]
    prefix = definition.settings["model"].get("continuing_subword_prefix") or ""
    joining: list[str] = []
    merges = []
    for token in new_tokens:
        is_marked = bool(marker) and token.startswith(marker)
        if definition.model_type != "BPE":
            word = token.removeprefix(prefix)
            if is_marked or len(token) == 1 or (not marker and cut(word) == [word]):
                joining.append(token)
        elif is_marked:
            with library.library_errors():
                parts = whole.model.tokenize(token)
            # One last merge then makes the token. More would swallow parts of other words.
            if len(parts) == 2 and parts[0].value + parts[1].value == token:
                merges.append([parts[0].id, parts[1].id, definition.n_model_tokens + len(joining)])
                joining.append(token)

    is_joining = set(joining)
    added = [token for token in new_tokens if token not in is_joining]
    marks_sections = steps.normalize("a") != "a"
    entries = [_added_token(token, marks_sections) for token in added if token]
    tokens = definition.tokens[:]
    n_tokens = definition.n_model_tokens
    scores = definition.scores
    if definition.model_type == "Unigram":
        # A new word beats any way to split it, and a new character displaces no token.
        best = scores.max(initial=-1)
        worst = scores.min(initial=-1)
        scores = np.append(scores, [best if len(token) > 1 else worst for token in joining])
    return Definition(
        encode_settings(definition.settings | {"added": definition.settings["added"] + entries}),
        Keys.of([*tokens[:n_tokens], *joining, *tokens[n_tokens:], *filter(None, added)]),
        n_tokens + len(joining),
        scores,
        np.concatenate([definition.merges, np.array(merges, np.int32).reshape(-1, 3)]),
    )


def _added_token(content: str, marks_sections: bool) -> State:
    """Return the entry of a token that matches whole words, and takes the space before them.

    With `marks_sections`, the normalizer puts a marker before the token and before what follows.
    The token is then matched in the text as typed, and takes the space after it too.
    """
    return {
        "content": content,
        "single_word": True,
        "lstrip": True,
        "rstrip": marks_sections,
        "normalized": not marks_sections,
        "special": False,
    }
