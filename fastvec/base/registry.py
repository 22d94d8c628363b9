"""The public classes, as `fastvec/__init__.pyi` lists them."""

import fastvec


def class_names(package: str = "fastvec") -> list[str]:
    """Return the names of the public classes in a package, without importing any of them."""
    return [
        name
        for name, module in fastvec._MODULES.items()
        if name[0].isupper() and module.startswith(f"{package}.")
    ]
