"""The command `certify heat`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .certify_options import add_certify_options, run_certificate
from .start_up import suspend_garbage_collection

if TYPE_CHECKING:
    from ..core.error_bounds import ErrorBounds


@click.command("heat")
@add_certify_options("l2", "sup")
@click.option("--F", "reaction", required=True, metavar="EXPR", help="The nonlinearity F, as an expression in u.")
@click.option("--length", default="2*pi", metavar="L[,L2[,L3]]", help="The period, or one for each axis.")
@click.option("--diffusion", default="1", metavar="D", help="The diffusion coefficient.")
def certify_heat_file(
    data: Path,
    norm: str,
    rigorous: bool,
    device: str,
    reaction: str,
    length: str,
    diffusion: str,
    **output_options: Any,
) -> None:
    """Bound the error of predictions for u_t = D Laplacian(u) + F(u).

    The file has the rollouts u, (samples, times, *grid), on a torus of dimension at most 3, and their times t. u[:, 0]
    is the initial datum. An array stands for its trigonometric interpolant. The bounds that are printed, and compared
    with --max-error, are those at the last time; --json also has those at every time.
    """

    def compute_bounds() -> "ErrorBounds":
        with suspend_garbage_collection():
            from ..certificates.heat import certify_heat
            from ..impl.data.arrays import read_arrays
            from ..runner.devices import choose_device

        chosen_device = choose_device(device)
        arrays = read_arrays(data, ("u", "t"), ())
        return certify_heat(
            arrays["u"],
            arrays["t"],
            reaction,
            length=length.split(","),
            diffusion=diffusion,
            norm=norm,
            rigorous=rigorous,
            device=chosen_device,
        )

    run_certificate(compute_bounds, **output_options)
