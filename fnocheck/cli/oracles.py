"""The commands that compute values from the oracles and the theorems."""

from typing import Literal

import click
import cloup

from . import options

_nonlinearity = click.option(
    "--F", "nonlinearity", required=True, metavar="EXPR", help="The nonlinearity F, as an expression in u."
)


@cloup.command("solve")
@cloup.option_group(
    "Define the problem",
    click.option("--u0", required=True, metavar="EXPR", help="The initial data in x, y and z, with period 2 pi."),
    _nonlinearity,
    click.option("--cutoff", type=int, metavar="N", help="Apply the Fejer cutoff N.  [default: none]"),
    click.option("--depth", type=int, metavar="L", help="Compute the L-th Picard iterate.  [default: their limit]"),
)
@cloup.option_group(
    "Select the value",
    click.option("--at", required=True, metavar="X[,Y[,Z]]", help="The point. Its length sets the dimension."),
    click.option("--time", required=True, metavar="T", help="The time."),
    click.option("--digits", type=int, default=30, help="The number of significant digits."),
)
def solve_equation(
    u0: str, nonlinearity: str, at: str, time: str, cutoff: int | None, depth: int | None, digits: int
) -> None:
    """Solve u_t = Laplacian(u) + F(u) at one point, to many digits.

    The domain is the torus [0, 2 pi)^d. Numbers such as 1/8 and 0.1 are exact. A line on standard error says whether
    the digits are proved or only cross-checked. If they are neither, the command prints no value and exits with 2.
    """
    from .. import reference

    point = [reference.parse(coordinate) for coordinate in at.split(",")]
    initial_data = reference.parse(u0, ("x", "y", "z"))
    forcing = reference.parse(nonlinearity, ("u",))
    problem = reference.Problem(initial_data, forcing, len(point), cutoff, depth)
    result = reference.compute_digits(problem, point, reference.parse(time), digits)
    click.echo(f"{'Proved' if result.is_proved else 'Only cross-checked'}: {result.evidence}.", err=True)
    click.echo(result.text)


@cloup.command("plan")
@cloup.option_group(
    "Define the problem",
    _nonlinearity,
    click.option("--radius", "--R", type=float, required=True, help="The bound R on |u0|."),
    click.option("--dim", type=click.IntRange(1, 3), default=1, help="The spatial dimension d."),
    click.option("--smoothness", type=float, help="The Sobolev smoothness s of the initial data.  [default: d/2 + 2]"),
)
@cloup.option_group(
    "Specify the model",
    click.option("--samples", "--n", type=int, required=True, help="The number n of training trajectories."),
    click.option("--error", type=float, required=True, help="The target error of one block, in the sup norm."),
    click.option(
        "--taper", type=click.Choice(["vallee-poussin", "fejer"]), default="vallee-poussin", help="The kind of cutoff."
    ),
)
@options.as_json
def plan_model(
    nonlinearity: str,
    radius: float,
    samples: int,
    error: float,
    dim: int,
    smoothness: float | None,
    taper: Literal["vallee-poussin", "fejer"],
    as_json: bool,
) -> None:
    """Choose the sizes of a Picard FNO for a target error.

    Prints the horizon T, depth, cutoff, width and sensor count that condition (17), Theorem 7.2 and Corollary 5.3
    require on the torus.
    """
    from ..workflows.picard.planning import plan_picard
    from ..workflows.picard.summary import show_plan

    plan = plan_picard(nonlinearity, radius, samples, error, dim, smoothness, taper)
    if as_json:
        click.echo(plan.model_dump_json(indent=2))
    else:
        show_plan(plan)
