"""scikit-learn's options for its randomized SVD, which the exact solvers here have no use for."""

from fastvec.core.validation import check_choice, check_integer

# Entries for `fill_docstring`.
SOLVER_DOCS = {
    "iterated_power": """
        iterated_power : int or "auto", default "auto"
            The power iterations of scikit-learn's randomized solver. It is checked, and has no
            effect, since the solvers here run until they converge.
    """,
    "sketch_options": """
        n_oversamples : int, default 10
            The extra columns of scikit-learn's randomized solver. It is checked, and has no effect.
        power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default "auto"
            How that solver keeps its iterations stable. It is checked, and has no effect.
    """,
    "unused_random_state": """
        random_state : int, numpy.random.Generator, numpy.random.RandomState or None
            It is checked, and has no effect, since the result is the same from any start.
    """,
    "lanczos_tol": """
        tol : float, default 0
            Lanczos stops when each residual is below this share of its eigenvalue. The least that
            is used is 2e-5 in float32, and 4e-11 in float64.
    """,
    "copy": """
        copy : bool, default True
            It has no effect, since the input is never changed.
    """,
}


def check_iterated_power(iterated_power: int | str) -> None:
    if iterated_power != "auto":
        check_integer("iterated_power", iterated_power, 0)


def check_sketch_options(n_oversamples: int, power_iteration_normalizer: str) -> None:
    check_integer("n_oversamples", n_oversamples, 1)
    normalizers = ["auto", "QR", "LU", "none"]
    check_choice("power_iteration_normalizer", power_iteration_normalizer, normalizers)
