"""The commands `train lattice` and `reproduce`."""

from pathlib import Path
from typing import Any

import click
import cloup

from . import options
from .certify import certify_model
from .lattice import lattice as lattice_group
from .options import INTEGERS
from .training import file_options, run_training

lattice_group.add_command(certify_model)


@cloup.command("lattice")
@click.option(
    "--preset",
    type=click.Choice(["fast", "accurate"]),
    help="Replace the defaults by those of a holomorphic model that is tuned for the elliptic problem.",
)
@cloup.option_group(
    "Read data from a file",
    file_options,
    click.option(
        "--axes",
        metavar="LIST",
        help="The axes of its arrays, such as sample,x,y,channel.  [default: from their shapes]",
    ),
    click.option(
        "--padding",
        type=float,
        metavar="FRACTION",
        help="Pad every axis by this fraction of its length.  [default: 0.25 where the data are not periodic]",
    ),
)
@cloup.option_group(
    "Generate data from the elliptic problem",
    click.option("--dim", type=int, help="The spatial dimension.  [default: 2]"),
    options.add_field_options,
    click.option("--samples", type=int, help="The number n of samples: a prime or a power of 2.  [default: 1024]"),
    click.option("--test-samples", type=int, help="The number of test samples.  [default: 4096]"),
    click.option("--data-seed", type=int, help="The seed of the random shifts.  [default: 0]"),
)
@cloup.option_group(
    "Choose the points",
    click.option("--points", type=int, help="The number m of points.  [default: 1024]"),
    click.option(
        "--training-points",
        type=int,
        help="The number of points in a training step. Fewer are faster.  [default: --points]",
    ),
    click.option("--grid", is_flag=True, default=None, help="Use a grid instead of a lattice."),
    click.option("--z", type=INTEGERS, metavar="Z1,Z2,...", help="The generating vector.  [default: constructed]"),
)
@cloup.option_group(
    "Define the model",
    click.option("--bound", metavar="M", help="The model has the modes with r(h) <= M.  [default: 9]"),
    click.option("--box", is_flag=True, default=None, help="Use the modes with max |h_j| <= M instead."),
    click.option(
        "--widths", type=INTEGERS, help="The channel counts, with a layer between adjacent ones.  [default: 16,16,16]"
    ),
    click.option("--lifting-widths", type=INTEGERS, help="The hidden widths of the lifting P.  [default: none]"),
    click.option("--projection-widths", type=INTEGERS, help="The hidden widths of the projection Q.  [default: none]"),
    click.option(
        "--embedding",
        type=click.Choice(["periodic", "sinusoidal", "coordinates", "none"]),
        help="The positional embedding.  [default: periodic]",
    ),
    click.option(
        "--activation",
        type=click.Choice(["gelu", "relu", "sigmoid", "swish", "tanh", "quadratic"]),
        help="The activation function.  [default: gelu]",
    ),
)
@cloup.option_group(
    "Optimize",
    click.option("--optimiser", type=click.Choice(["soap", "adam"]), help="The algorithm.  [default: soap]"),
    click.option(
        "--decay", type=click.Choice(["cosine", "plateau"]), help="The learning rate schedule.  [default: cosine]"
    ),
    click.option(
        "--loss",
        type=click.Choice(["norm", "squared"]),
        help="The loss on generated data: the error or its square.  [default: norm, or squared for Adam]",
    ),
    click.option("--epochs", type=int, help="The number of epochs.  [default: 100]"),
    click.option("--batch", type=int, help="The batch size.  [default: 16]"),
    click.option("--learning-rate", type=float, help="The learning rate.  [default: 0.04, or 0.01 for Adam]"),
    click.option("--seed", type=int, help="The seed of the initial weights and the batches.  [default: 0]"),
)
@cloup.option_group("Run and resume", options.create_run_options("fnocheck-lattice"))
def train_lattice(axes: str | None, **arguments: Any) -> None:
    """Train an FNO on a lattice or a grid.

    The defaults below are the paper's FNO-HC-LAT and its elliptic problem. For a file of real data on a grid, the
    modes, widths, epochs, batch size and learning rate are instead chosen for the data, unless --embedding is given.
    """
    from fnocheck.impl.data.axes import parse_axes
    from fnocheck.workflows.lattice.training import LatticeRun

    run_training(LatticeRun, axes=None if axes is None else parse_axes(axes), **arguments)


@click.command("reproduce")
@click.option(
    "--preset", type=click.Choice(["short", "paper"]), default="short", help="Short runs, or the paper's protocol."
)
@click.option("--only", type=click.Choice(["tables", "dimension"]), help="Only the paper's runs, or only d = 4.")
@options.device
@click.option(
    "--out", type=options.DIRECTORY, default="fnocheck-reproduction", help="The directory for the runs and the report."
)
def reproduce_paper(preset: str, only: str | None, device: str, out: Path) -> None:
    """Reproduce the lattice paper's Tables 1 and 2 and Figures 1 to 6. Repeating the command resumes its runs."""
    from fnocheck.output import reserve_output
    from fnocheck.runner.devices import choose_device
    from fnocheck.workflows.lattice.reproduction import run_reproduction
    from fnocheck.workflows.lattice.reproduction_report import REPRODUCTION_FILES, write_reproduction

    parts = [only] if only else ["tables", "dimension"]
    with reserve_output(out, REPRODUCTION_FILES):
        write_reproduction(run_reproduction(preset, parts, out, choose_device(device)), out)
