"""Times lattice rules, index sets, the oracles' arithmetic and start-up against their peers."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from baselines import build_cross_by_filtering, compute_fast_cbc_error
from timing import Workload, measure_median_times

from fnocheck import impl
from fnocheck.reference import parse
from fnocheck.reference.balls import compile_expression, extract_midpoints, to_ball_matrix, to_balls, use_precision

Comparisons = Iterator[tuple[str, Workload | None, Workload]]
"""Each has a name, the peer's workload if there is one, and fnocheck's."""

WEIGHTS = {"1/j^2": lambda j: j**-2, "1/j": lambda j: 1 / j, "0.9^j": lambda j: 0.9**j, "constant": lambda j: 1}


def compare_lattice_rules() -> Comparisons:
    for size, (name, weight) in product((1021, 16381, 65537, 1048573), WEIGHTS.items()):
        gammas = [weight(j) for j in range(1, 101)]
        peer = partial(compute_fast_cbc_error, size, gammas)
        ours = partial(impl.cbc, size, impl.product_weights(gammas))
        # A tie in the second component may be broken either way, and the errors then differ slightly.
        np.testing.assert_allclose(peer(), ours().squared_errors[-1], rtol=0.1)
        yield f"cbc n={size} s={len(gammas)} {name}", peer, ours
    for size, alpha in ((2**20, 1), (2**14, 2)):
        yield f"cbc n={size} s=100 alpha={alpha}", None, partial(impl.cbc, size, [j**-2 for j in range(1, 101)], alpha)


def compare_index_sets() -> Comparisons:
    for dim, bound in ((2, 9), (2, 10**6), (4, 256), (6, 25)):
        peer = partial(build_cross_by_filtering, dim, bound)
        ours = partial(impl.hyperbolic_cross, dim, bound)
        assert sorted(peer().tolist()) == sorted(ours().tolist())
        yield f"cross d={dim} M={bound}", peer, ours


def compare_arithmetic() -> Comparisons:
    """Compare ball arithmetic with mpmath at 200 bits."""
    with use_precision(200) as mp:
        matrix = mp.matrix(np.random.default_rng(0).uniform(-1, 1, (64, 64)).tolist()) / 3
        array = to_balls(matrix.tolist())
        cubic = compile_expression(parse("u - u**3", "u"), "u")
        values = list(matrix)
        yield (
            "oracle 64 x 64 product",
            lambda: matrix * matrix,
            lambda: extract_midpoints(to_ball_matrix(array) * to_ball_matrix(array)),
        )
        yield "oracle u - u^3 at 4096 points", lambda: [u - u * u * u for u in values], lambda: cubic(array)


def compare_start_up() -> Comparisons:
    def create_python_call(*arguments: str) -> Workload:
        return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)

    yield (
        "import the models",
        create_python_call("-c", "import neuralop"),
        create_python_call("-c", "import fnocheck.impl"),
    )
    for command in ("--help", "list"):
        yield f"fnocheck {command}", None, create_python_call("-m", "fnocheck", command)


def main() -> None:
    for compare in (compare_lattice_rules, compare_index_sets, compare_arithmetic, compare_start_up):
        for name, peer, ours in compare():
            our_time, *peer_times = measure_median_times(ours, *filter(None, [peer]), seconds=1, warm_up_count=0)
            suffix = "".join(f"; the peer {1e3 * time:.4g} ms, ratio {time / our_time:.1f}" for time in peer_times)
            print(f"{name:32} {1e3 * our_time:.4g} ms{suffix}", flush=True)


if __name__ == "__main__":
    main()
