"""The command group `lattice`, for index sets and rank-1 lattices."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import cloup
from click.core import ParameterSource

from . import options
from .options import FILE, INTEGERS, NEW_FILE, RATIONALS, as_json

if TYPE_CHECKING:
    from torch import Tensor

    from ..impl import Lattice

_dimension = click.option("--dim", type=int, required=True, help="The dimension.")
_ALPHA_HELP = "The smoothness alpha of the function space."
_index_set_options = cloup.option_group(
    "Define the index set",
    click.option("--bound", metavar="M", required=True, help="The set has the modes with r(h) <= M, eq. (29)."),
    click.option("--omega", default="1", metavar="W", help="The smoothness in r(h)."),
    click.option(
        "--rho", type=RATIONALS, metavar="R1,R2,...", help="The weights in r(h), such as 3/5 or 0.6.  [default: all 1]"
    ),
    click.option("--box", is_flag=True, help="Use the box max |h_j| <= M instead of the hyperbolic cross."),
)
_lattice_options = cloup.option_group(
    "Define the lattice",
    click.option("--z", type=INTEGERS, metavar="Z1,Z2,...", help="The generating vector."),
    click.option("--vector", type=FILE, help="A file with the vector: Kuo, LDData, LatNet Builder, .npy, CSV or JSON."),
    click.option("--dim", type=int, help="Use this many leading components of the vector.  [default: all]"),
    click.option("--points", type=int, metavar="N", help="The number of points.  [default: that of the file]"),
)
_weight_options = options.combine_options(
    click.option(
        "--weights",
        type=RATIONALS,
        metavar="G1,G2,...",
        help="The sequence gamma_j or beta_j.  [default: SCALE / j^DECAY]",
    ),
    click.option("--scale", default="1", metavar="SCALE", help="The first weight."),
    click.option("--decay", default="0", metavar="DECAY", help="An exponent from 0 to 32, such as 2, 1.5 or 4/3."),
)
_plot = click.option("--plot", type=NEW_FILE, help="Write a PNG plot of the modes, points and collisions to this file.")
_out = click.option("--out", type=NEW_FILE, help="Write the vector to this file, in LDData's format.")

_FILE_MARKER = "Made by fnocheck;"
_UNUSED_OPTIONS_BY_KIND = {"product": ("lam", "gain"), "spatial": ("weights", "scale", "decay")}


@cloup.group()
def lattice() -> None:
    """Construct and check rank-1 lattices; certify lattice FNOs."""


@lattice.command("modes")
@_dimension
@_index_set_options
@_plot
@as_json
def count_modes(dim: int, plot: Path | None, as_json: bool, **index_set: Any) -> None:
    """Count the modes of a hyperbolic cross.

    With --json, the output also lists the modes.
    """
    with _reserve_plot(plot) as write_plot:
        modes = _build_modes(dim, **index_set)
        write_plot(modes, None)
    max_frequencies = modes.abs().amax(dim=0).tolist()
    result = {"size": len(modes), "largest": max_frequencies, "modes": modes.tolist() if as_json else None}
    _print_result(as_json, result, f"{len(modes)} modes, up to {tuple(max_frequencies)} along the axes")


@lattice.command("check")
@_lattice_options
@_index_set_options
@_plot
@as_json
def check_reconstruction(
    plot: Path | None, as_json: bool, z: Any, vector: Any, dim: Any, points: Any, **index_set: Any
) -> None:
    """Check whether a lattice reconstructs an index set.

    Exits with 1 if two modes alias.
    """
    from ..impl import find_collision
    from ..impl.lattice.index_sets import MAX_DIM

    rule = _load_lattice(z, vector, dim, points)
    if index_set["rho"] and len(index_set["rho"]) != rule.dim and not index_set["box"]:
        raise ValueError(
            f"z has {rule.dim} components, but --rho has {len(index_set['rho'])}; specify one weight per component, or "
            "select the leading components with --dim"
        )
    if rule.dim > MAX_DIM:
        raise ValueError(
            f"z has {rule.dim} components, above the limit of {MAX_DIM} for an index set; select the leading "
            "components with --dim"
        )
    with _reserve_plot(plot) as write_plot:
        modes = _build_modes(rule.dim, **index_set)
        write_plot(modes, rule)
    collision = find_collision(modes, rule)
    residue_count = len(rule.compute_bins(modes).unique())
    verdict = f"The lattice reconstructs all {len(modes)} modes."
    if collision:
        first, second = collision
        verdict = (
            f"The lattice aliases: {first} and {second} collide. {len(modes)} modes have {residue_count} residues."
        )
    result = {"reconstructing": not collision, "collision": collision, "size": len(modes), "residues": residue_count}
    result |= _serialize_lattice(rule)
    _print_result(as_json, result, f"z = {_join_components(rule)} with {rule.size} points\n{verdict}")
    sys.exit(1 if collision else 0)


@lattice.command("error")
@_lattice_options
@cloup.option_group(
    "Define the function space", click.option("--alpha", type=int, default=1, help=_ALPHA_HELP), _weight_options
)
@as_json
def compute_error(alpha: int, weights: Any, scale: str, decay: str, as_json: bool, **vector: Any) -> None:
    """Compute the squared worst-case error of a lattice.

    The error is that in the norm (28) with product weights, to 30 digits.
    """
    from ..reference.lattice.worst_case import compute_product_squared_error
    from ..workflows.lattice.construction import compute_weight_sequence

    rule = _load_lattice(**vector)
    weight_sequence = compute_weight_sequence(rule.dim, weights, scale, decay)
    value = compute_product_squared_error(rule.generating_vector, rule.size, weight_sequence, alpha)
    _print_result(as_json, {"squared_error": value}, value)


@lattice.command("build")
@cloup.option_group(
    "Define the lattice",
    _dimension,
    click.option(
        "--points", type=int, required=True, metavar="N", help="The number of points: a prime or a power of 2."
    ),
    click.option(
        "--embedded-from",
        "min_point_count",
        type=int,
        metavar="N",
        help="Optimize for each power of 2 from N to --points.",
    ),
)
@cloup.option_group(
    "Define the function space",
    click.option(
        "--kind",
        type=click.Choice(["product", "pod", "spod", "spatial"]),
        default="product",
        help="The form of the weights: a product, or eq. (48), (51) or (63).",
    ),
    click.option("--alpha", type=click.IntRange(1), default=1, help=_ALPHA_HELP),
    _weight_options,
    click.option("--lambda", "lam", type=float, help="The exponent lambda.  [default: 1 / (2 alpha - 0.2)]"),
    click.option("--gain", type=float, default=1.0, help="The gain T of the network."),
)
@_out
@as_json
def build_lattice(
    dim: int,
    points: int,
    kind: str,
    weights: Any,
    scale: str,
    decay: str,
    out: Path | None,
    as_json: bool,
    **construction_options: Any,
) -> None:
    """Construct a lattice for integration, component by component."""
    from ..workflows.lattice.construction import compute_weight_sequence, construct_lattice

    _warn_unused_options(kind)
    with _reserve_vector_file(out) as write_vector:
        construction = construct_lattice(
            kind, points, compute_weight_sequence(dim, weights, scale, decay), **construction_options
        )
        squared_error = float(f"{construction.squared_errors[-1]:.3g}")
        description = f"{kind} weights, alpha = {construction_options['alpha']}: squared error {squared_error}"
        _print_lattice(construction.lattice, as_json, description, squared_error=squared_error)
        write_vector(construction.lattice, description)


@lattice.command("search")
@_dimension
@_index_set_options
@click.option("--points", type=int, metavar="N", help="The number of points.  [default: the smallest that is found]")
@_out
@_plot
@as_json
def search_lattice(
    dim: int, points: int | None, plot: Path | None, out: Path | None, as_json: bool, **index_set: Any
) -> None:
    """Find a small lattice that reconstructs an index set."""
    from ..impl import find_reconstructing_lattice

    if plot and out and plot.resolve() == out.resolve():
        raise click.UsageError(f"--plot and --out must be different files, got {out} for both")
    with _reserve_vector_file(out) as write_vector, _reserve_plot(plot) as write_plot:
        modes = _build_modes(dim, **index_set)
        rule = find_reconstructing_lattice(modes, points)
        description = f"reconstructs {len(modes)} modes"
        _print_lattice(rule, as_json, description, size=len(modes))
        write_vector(rule, description)
        write_plot(modes, rule)


def _build_modes(dim: int, bound: str, omega: str, rho: tuple[str, ...] | None, box: bool) -> "Tensor":
    from ..impl.lattice.index_sets import build_index_set, parse_rational

    if box and (parse_rational("--omega", omega) != 1 or rho):
        raise click.UsageError("--box cannot be combined with --rho or --omega, which define a hyperbolic cross")
    return build_index_set(dim, bound, omega, rho, box)


def _load_lattice(z: tuple[int, ...] | None, vector: Path | None, dim: int | None, points: int | None) -> "Lattice":
    from ..impl.data.vector_files import read_vector
    from ..impl.data.vector_formats import GeneratingVector

    if (z is None) == (vector is None) or (z and points is None):
        raise click.UsageError("specify either --z with --points, or --vector")
    return (read_vector(vector) if vector else GeneratingVector(z or (), points)).lattice(points, dim)


def _warn_unused_options(kind: str) -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        name = str(parameter.name)
        if (
            name in _UNUSED_OPTIONS_BY_KIND.get(kind, ())
            and context.get_parameter_source(name) != ParameterSource.DEFAULT
        ):
            click.echo(f"Warning: {parameter.opts[0]} has no effect with --kind {kind}", err=True)


@contextmanager
def _reserve_plot(path: Path | None) -> Iterator[Callable[["Tensor", "Lattice | None"], None]]:
    """Yield a function that plots modes and a lattice to `path`, and that does nothing if `path` is None."""
    if path is None:
        yield lambda modes, rule: None
        return
    from ..output import match_png, reserve_file

    def write_plot(modes: "Tensor", rule: "Lattice | None") -> None:
        from ..workflows.lattice.plots import plot_lattice

        points = (rule.generating_vector, rule.size, rule.compute_bins(modes).numpy()[:, 0]) if rule else None
        write_file(plot_lattice(modes.numpy(), points))

    with reserve_file(path, match_png) as write_file:
        yield write_plot


@contextmanager
def _reserve_vector_file(path: Path | None) -> Iterator[Callable[["Lattice", str], None]]:
    """Yield a function that writes a lattice and its description to `path`, and that does nothing if `path` is None."""
    if path is None:
        yield lambda rule, description: None
        return
    from ..impl.data.vector_files import format_vector
    from ..output import reserve_file

    with reserve_file(path, _match_vector_file) as write_file:
        yield lambda rule, description: write_file(format_vector(rule, f"{_FILE_MARKER} {description}"))


def _match_vector_file(path: Path) -> bool:
    """Recognize a file of `--out` to which no text was added."""
    from ..impl.data.vector_files import MAX_BYTES

    pattern = rf"# lattice\n# {_FILE_MARKER} .*\n\d+ # dimensions\n\d+ # points\n(\d+\n)+"
    return path.stat().st_size <= MAX_BYTES and bool(re.fullmatch(pattern, path.read_text(encoding="utf-8")))


def _print_lattice(rule: "Lattice", as_json: bool, description: str, **extra_fields: object) -> None:
    text = f"{rule.size} points, {description}\n{_join_components(rule)}"
    _print_result(as_json, _serialize_lattice(rule) | extra_fields, text)


def _serialize_lattice(rule: "Lattice") -> dict[str, Any]:
    return {"z": rule.generating_vector, "points": rule.size}


def _join_components(rule: "Lattice") -> str:
    return ",".join(map(str, rule.generating_vector))


def _print_result(as_json: bool, result: dict[str, Any], text: str) -> None:
    click.echo(json.dumps(result) if as_json else text)
