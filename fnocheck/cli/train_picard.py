"""The command `train picard`."""

from typing import Any

import click
import cloup

from . import options
from .training import file_options, run_training


@cloup.command("picard")
@cloup.option_group(
    "Read data from a file",
    file_options,
    click.option("--axes", metavar="LIST", help="The axes of u in the file.  [default: sample,time,x,...]"),
    click.option("--diffusion", type=float, help="The diffusion coefficient of the data.  [default: learned with F]"),
)
@cloup.option_group(
    "Generate data",
    click.option("--F", "nonlinearity", metavar="EXPR", help="The nonlinearity F, in u.  [default: u - u**3]"),
    click.option("--dim", type=int, help="The spatial dimension d.  [default: 1]"),
    click.option("--points", type=int, help="The number of grid points per axis.  [default: 64, 32 or 16]"),
    click.option("--radius", type=float, help="The bound R on the initial data.  [default: 1]"),
    click.option(
        "--smoothness", type=float, help="The Sobolev smoothness s of the initial data.  [default: (d + 1)/2]"
    ),
    click.option(
        "--kernel",
        type=click.Choice(["matern", "squared-exponential"]),
        help="The covariance kernel of the initial data.  [default: matern]",
    ),
    click.option("--nu", type=float, help="The smoothness of the Matern kernel.  [default: s + 4]"),
    click.option("--sensors", type=int, help="Observe the initial data only at this many points per axis."),
    click.option("--scattered", is_flag=True, default=None, help="Use random positions for the sensors."),
)
@cloup.option_group(
    "Describe the data, from either source",
    click.option(
        "--operator",
        metavar="NAME|JSON",
        help="The linear operator: torus, dirichlet, neumann, robin, singular, delta, variable, fractional, "
        "biharmonic, or its fields as JSON.  [default: torus]",
    ),
    click.option(
        "--length",
        type=options.CommaSeparatedList(click.FLOAT),
        metavar="L1,...",
        help="With --data, the side lengths of the domain.  [default: from the file's coordinates]  Otherwise the "
        "correlation length.  [default: d]",
    ),
    click.option(
        "--samples", type=int, help="The number n of samples.  [default: 256 generated, or up to 512 from a file]"
    ),
    click.option("--queries", type=int, help="The number q of query points per sample.  [default: 32]"),
)
@cloup.option_group(
    "Define the model",
    click.option("--bound", type=float, help="The bound M on the iterates.  [default: from condition (17)]"),
    click.option(
        "--lipschitz",
        type=float,
        help="The Lipschitz constant L of rho.  [default: that of F, or the largest that (17) allows]",
    ),
    click.option(
        "--horizon",
        type=float,
        help="The time horizon T.  [default: the longest that (17) allows up to 1/2, or from the data]",
    ),
    click.option("--cutoff", type=int, help="The spectral cutoff N.  [default: the largest that the grid resolves]"),
    click.option(
        "--taper", type=click.Choice(["vallee-poussin", "fejer"]), help="The kind of cutoff.  [default: vallee-poussin]"
    ),
    click.option("--depth", type=int, help="The number of Picard iterations.  [default: 5]"),
    click.option("--steps", type=int, help="The number of time steps.  [default: 8]"),
    click.option(
        "--pieces", type=int, help="The width of rho.  [default: 64, or 128 cells on the range of a file's data]"
    ),
)
@cloup.option_group(
    "Optimize",
    click.option("--epochs", type=int, help="The number of epochs.  [default: 40]"),
    click.option("--batch", type=int, help="The batch size.  [default: 32]"),
    click.option(
        "--learning-rate",
        type=float,
        help="The learning rate; with --data, relative to the standard error of F.  [default: 0.3]",
    ),
    click.option("--seed", type=int, help="The random seed.  [default: 0]"),
)
@cloup.option_group("Run and resume", options.create_run_options("fnocheck-picard"))
def train_picard(**arguments: Any) -> None:
    """Train a Picard FNO, whose network rho learns an unknown F from trajectories."""
    from fnocheck.workflows.picard.training import PicardRun

    run_training(PicardRun, **arguments)
