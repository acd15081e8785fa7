"""The command `certify elliptic`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .certify_options import add_certify_options, run_certificate
from .start_up import suspend_garbage_collection

if TYPE_CHECKING:
    from ..core.error_bounds import ErrorBounds


@click.command("elliptic")
@add_certify_options("l2", "h1", "sup")
def certify_elliptic_file(data: Path, norm: str, rigorous: bool, device: str, **output_options: Any) -> None:
    """Bound the error of predictions for -div(a grad u) = f.

    The file has the arrays a, f and the prediction u, each (samples, *grid) on the torus [0, 1)^d with d <= 3. Either
    of a and f may lack the first axis. An array stands for its trigonometric interpolant. The norm h1 is the root mean
    square of the gradient.
    """

    def compute_bounds() -> "ErrorBounds":
        with suspend_garbage_collection():
            from ..certificates.elliptic import certify_elliptic
            from ..impl.data.arrays import read_arrays
            from ..runner.devices import choose_device

        chosen_device = choose_device(device)
        arrays = read_arrays(data, ("a", "f", "u"), (), allow_complex=True)
        return certify_elliptic(**arrays, norm=norm, rigorous=rigorous, device=chosen_device)

    run_certificate(compute_bounds, **output_options)
