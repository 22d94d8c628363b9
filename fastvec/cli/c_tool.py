"""The flags of the original word2vec program, so that its scripts run under fastvec's name."""

import re

# Each flag's counterpart, where there is a plain one.
RENAMED = {
    "-output": "--output",
    "-size": "--dim",
    "-window": "--window",
    "-sample": "--subsample",
    "-negative": "--negatives",
    "-iter": "--epochs",
    "-min-count": "--min-count",
    "-alpha": "--learning-rate",
    "-save-vocab": "--save-vocab",
}
SWITCHES = {"-cbow": 1, "-hs": 0, "-binary": 0, "-debug": 2, "-classes": 0, "-threads": 12}
FLAGS = {"-train", "-read-vocab", *RENAMED, *SWITCHES}


def translate(words: list[str]) -> list[str]:
    """Return the same command in fastvec's own words, with the C tool's defaults."""
    flags = words[1:] if words[:1] == ["train"] else words
    if not flags or not re.fullmatch(r"-[a-z][a-z-]+", flags[0]) or not FLAGS.intersection(flags):
        return words
    for flag in flags[::2]:
        if flag not in FLAGS or flag == "-read-vocab":
            raise ValueError(f"{flag} is not supported among the C tool's flags")
    if len(flags) % 2:
        raise ValueError(f"{flags[-1]} needs a value")
    given = dict(zip(flags[::2], flags[1::2], strict=True))
    for flag in ("-train", "-output"):
        if flag not in given:
            raise ValueError(f"{flag} is required")
    switches = dict(SWITCHES)
    for flag in SWITCHES.keys() & given.keys():
        if not given[flag].isdecimal():
            raise ValueError(f"{flag} needs a whole number; got {given[flag]!r}")
        switches[flag] = int(given[flag])
    if switches["-classes"]:
        raise ValueError("-classes is not supported; cluster the saved vectors instead")
    if switches["-hs"] and given.get("-negative") != "0":
        raise ValueError("-hs 1 together with negative sampling is not supported; add -negative 0")

    from fastvec.core.threads import count_threads

    return [
        "train",
        *(f"{RENAMED[flag]}={value}" for flag, value in given.items() if flag in RENAMED),
        f"--architecture={'cbow' if switches['-cbow'] else 'skipgram'}",
        f"--objective={'hierarchical' if switches['-hs'] else 'negative'}",
        f"--format={'binary' if switches['-binary'] else 'text'}",
        f"--n-jobs={min(switches['-threads'], count_threads(-1))}",
        *(["--quiet"] if switches["-debug"] < 2 else []),
        "--",
        given["-train"],
    ]
