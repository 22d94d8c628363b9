"""Fast word vectors: train, query, evaluate and debias them; map high-dimensional data.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that a process
that only serves a file of vectors imports NumPy alone.
"""

import importlib
import os
import sys

from fastvec import _old_pickles

__version__ = "0.1.0"


def _read_stub() -> dict[str, str]:
    """Return the module from which `__init__.pyi` imports each name.

    The text is split into words, since importing `ast` would take longer than all the rest.
    """
    with open(os.path.join(__path__[0], "__init__.pyi"), encoding="utf-8") as file:
        statements = file.read().replace("(", "").split("\nfrom ")[1:]
    return {name: module for module, _, name, *_ in map(str.split, statements)}


_MODULES = _read_stub()
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise _missing_name_error(name)
    if _MODULES[name] == __name__:
        return importlib.import_module(f"{__name__}.{name}")
    # With `fromlist`, this does what `from module import name` does, for a submodule too.
    globals()[name] = getattr(__import__(_MODULES[name], fromlist=[name]), name)
    return globals()[name]


def _missing_name_error(name: str) -> Exception:
    """Return the error for a name that the package lacks, with ours if it is one of gensim's."""
    from fastvec.base.spellings import advice_for

    advice = advice_for(name, ["fastvec"])
    # `from fastvec import name` would replace an `AttributeError` by an error without the advice.
    if advice and sys._getframe(2).f_code.co_name == "_handle_fromlist":
        return ImportError(f"cannot import name {name!r} from 'fastvec'{advice}")
    return AttributeError(f"module 'fastvec' has no attribute {name!r}{advice}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_old_pickles.install()
