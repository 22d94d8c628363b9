"""The flags of the original word2vec program, so that its scripts run under fastvec's name."""

import re

from fastvec.core.threads import count_threads

# The C tool's flags that only need another name.
RENAMED_FLAGS = {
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
# Its flags whose integer value must be interpreted, with the C tool's defaults.
INTEGER_FLAGS = {"-cbow": 1, "-hs": 0, "-binary": 0, "-debug": 2, "-classes": 0, "-threads": 12}
ALL_FLAGS = {"-train", "-read-vocab", *RENAMED_FLAGS, *INTEGER_FLAGS}


def translate_c_tool_flags(argv: list[str]) -> list[str]:
    """Return the `fastvec train` command that does what the C tool would do with these arguments.

    Arguments that are not in the C tool's style are returned as they are.
    """
    arguments = argv[1:] if argv[:1] == ["train"] else argv
    starts_with_flag = arguments and re.fullmatch(r"-[a-z][a-z-]+", arguments[0])
    if not starts_with_flag or not ALL_FLAGS.intersection(arguments):
        return argv
    values = _parse_flags(arguments)
    integers = dict(INTEGER_FLAGS)
    for flag in INTEGER_FLAGS.keys() & values.keys():
        if not values[flag].isdecimal():
            raise ValueError(f"{flag} needs a whole number; got {values[flag]!r}")
        integers[flag] = int(values[flag])
    if integers["-classes"]:
        raise ValueError("-classes is not supported; cluster the saved vectors instead")
    if integers["-hs"] and values.get("-negative") != "0":
        raise ValueError("-hs 1 together with negative sampling is not supported; add -negative 0")
    return [
        "train",
        *(f"{RENAMED_FLAGS[flag]}={values[flag]}" for flag in values if flag in RENAMED_FLAGS),
        f"--architecture={'cbow' if integers['-cbow'] else 'skipgram'}",
        f"--objective={'hierarchical' if integers['-hs'] else 'negative'}",
        f"--format={'binary' if integers['-binary'] else 'text'}",
        f"--n-jobs={min(integers['-threads'], count_threads(-1))}",
        *(["--quiet"] if integers["-debug"] < 2 else []),
        "--",
        values["-train"],
    ]


def _parse_flags(arguments: list[str]) -> dict[str, str]:
    """Return each flag's value, from arguments that alternate between flags and values."""
    flags = arguments[::2]
    for flag in flags:
        if flag not in ALL_FLAGS or flag == "-read-vocab":
            raise ValueError(f"{flag} is not supported among the C tool's flags")
    if len(arguments) % 2:
        raise ValueError(f"{arguments[-1]} needs a value")
    for flag in ("-train", "-output"):
        if flag not in flags:
            raise ValueError(f"{flag} is required")
    return dict(zip(flags, arguments[1::2], strict=True))
