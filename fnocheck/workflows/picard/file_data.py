"""The dataset for a file in its own units: training samples, an operator, a regime and the initial rho."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from fnocheck.impl import Interval, Regime, Samples
from fnocheck.impl.data.picard_files import PicardFile, read_picard_file, read_queries
from fnocheck.impl.data.resampling import resample_trajectories
from fnocheck.impl.data.trajectories import arrange_trajectories
from fnocheck.impl.picard.identification.fitting import Identification, identify_equation
from fnocheck.impl.picard.model import count_blocks
from fnocheck.impl.picard.nonlinearity import MAX_PIECES
from fnocheck.impl.picard.operators import Operator
from fnocheck.impl.picard.snapshots import Snapshots

from .datasets import ROLLOUT_BLOCK_COUNT, Dataset
from .options import PicardOptions, format_lengths
from .regimes import build_regime, choose_cutoff, compute_max_product, compute_semigroup_norm
from .results import DataFit
from .risk import select_held_out_set

MAX_BLOCKS = 1024
"""The limit on the number of blocks between a sample's initial state and its queries."""

_CELLS_ON_RANGE = 128
"""The default number of pieces of rho on the range of the data."""

_SLOPE_MARGIN = 1.25
"""The smallest default ratio of L to the largest slope of the identified F."""


@dataclass(frozen=True)
class _Domain:
    """What is known about the operator before the identification.

    Attributes:
        reference: the operator with diffusion 1, or an `Interval` with its own coefficient.
        known_lengths: for each axis, whether its length is fixed.
        diffusion: None if it is to be learned.
        notes: sentences for the user that state each assumption and change.
    """

    reference: Operator
    known_lengths: tuple[bool, ...]
    diffusion: float | None
    notes: tuple[str, ...]


def load_dataset(options: PicardOptions, path: Path) -> Dataset:
    """Identify the equation on the training trajectories. Raise ValueError if the model cannot represent them."""
    generator = torch.Generator().manual_seed(options.seed)
    file = read_picard_file(path, options.input_key, options.target_key, options.axes)
    test_file = None
    if options.test_data:
        test_file = read_picard_file(Path(options.test_data), options.input_key, options.target_key, options.axes)
        if test_file.has_queries != file.has_queries:
            raise ValueError(f"--test-data {options.test_data} must have the layout of {path}: trajectories or queries")
    return (_load_queries if file.has_queries else _load_snapshots)(options, file, test_file, generator)


def read_snapshots(
    create_operator: Callable[[int], Operator], file: PicardFile
) -> tuple[Snapshots, list[float | None], list[str]]:
    """Return the trajectories on the operator's nodes, the lengths from their coordinates, and notes for the user."""
    data = arrange_trajectories(file.arrays, file.axes)
    u, notes = resample_trajectories(create_operator(data.snapshots.u.ndim - 2), data.snapshots.u)
    lengths = [spacing and spacing * size for spacing, size in zip(data.spacings, u.shape[2:], strict=True)]
    return Snapshots(data.snapshots.t, u), lengths, [*file.notes, *notes]


def _validate_test_data(description: str, actual: Sequence[float | None], expected: Sequence[float | None]) -> None:
    """Raise ValueError unless the numbers of --test-data equal those of --data, where both are known."""
    pairs = zip(actual, expected, strict=False)
    if len(actual) != len(expected) or any(x and y and not math.isclose(x, y, rel_tol=1e-4) for x, y in pairs):
        raise ValueError(f"--test-data must have the {description} of --data, {tuple(expected)}, got {tuple(actual)}")


def _load_snapshots(
    options: PicardOptions, file: PicardFile, test_file: PicardFile | None, generator: torch.Generator
) -> Dataset:
    """Load a file of trajectories on a grid."""
    training, file_lengths, notes = read_snapshots(options.create_operator, file)
    t = training.t
    u = training.u
    grid = tuple(u.shape[2:])
    domain = _choose_domain(options, options.create_operator(len(grid)), file_lengths)
    if test_file:
        test, test_lengths, _ = read_snapshots(options.create_operator, test_file)
        _validate_test_data("grid", test.u.shape[2:], grid)
        _validate_test_data("lengths", test_lengths, file_lengths)
        u = torch.cat([u[:, : len(test.t)], test.u[:, : len(t)]])
    else:
        training_indices, test_indices = _split_trajectories(u.flatten(1), generator)
        training = Snapshots(t, u[training_indices])
        test = Snapshots(t, u[test_indices])
    radius = max(float(snapshots.u.abs().max()) for snapshots in (training, test))
    fit = _identify_in_domain(domain, training, training.u, generator)
    max_horizon = max(float(t.diff().median()), float(t[-1] - t[0]) / 4)
    regime, slopes = _choose_regime_for_fit(options, fit, grid, radius, max_horizon)
    block_count = _count_blocks(float(t.diff().median()), regime)
    sample_count = max(64, min(512, 2**17 // math.prod(grid)) // block_count)
    training_count = options.samples or sample_count
    training_samples = training.draw_samples(fit.operator, regime.horizon, training_count, options.queries, generator)
    test_samples, trajectory_indices = test.draw_windows(
        fit.operator, regime.horizon, sample_count, options.queries, generator
    )
    rollout_time_count = max(2, int((test.t - test.t[0] <= ROLLOUT_BLOCK_COUNT * regime.horizon).sum()))
    return Dataset(
        fit.operator,
        regime,
        choose_cutoff(options, fit.operator, grid),
        training_samples,
        test_samples,
        independent_count=min(len(training.u), len(training_samples)),
        rollout=Snapshots(test.t[:rollout_time_count] - test.t[0], test.u[:1, :rollout_time_count]),
        fit=_describe_fit(replace(domain, notes=(*notes, *domain.notes)), fit),
        initial_slopes=slopes,
        held_out=select_held_out_set(trajectory_indices, radius > float(training.u.abs().max()), u[:, 0], u[:, 1:]),
    )


def _load_queries(
    options: PicardOptions, file: PicardFile, test_file: PicardFile | None, generator: torch.Generator
) -> Dataset:
    """Load a file of initial data with scattered queries."""
    for name in options.model_fields_set & {"queries", "axes"}:
        raise ValueError(f"--{name} requires a file of trajectories, but the file has its own queries")
    samples = read_queries(file)
    grid = tuple(samples.inputs.shape[1:])
    domain = _choose_domain(options, options.create_operator(len(grid)), [None] * len(grid))
    if not all(domain.known_lengths):  # the query points depend on the lengths, so those cannot be fitted
        note = (
            f"The lengths {format_lengths(domain.reference.lengths)} were assumed for x, which runs from "
            f"{float(samples.x.min()):.4g} to {float(samples.x.max()):.4g}; pass --length to change them."
        )
        domain = replace(domain, known_lengths=(True,) * len(grid), notes=(note,))
    values = torch.cat([samples.inputs.flatten(1), samples.targets], dim=1)
    if test_file:
        training_indices = torch.arange(len(samples))
        test = read_queries(test_file)
        _validate_test_data("grid", test.inputs.shape[1:], grid)
        _validate_test_data("number of queries", test.t.shape[1:], samples.t.shape[1:])
        inputs = torch.cat([samples.inputs, test.inputs])
    else:
        training_indices, test_indices = _split_trajectories(values, generator)
        test = samples[test_indices]
        inputs = samples.inputs
    radius = max(float(array.abs().max()) for array in (values, test.inputs, test.targets))
    training_indices = training_indices[: options.samples]
    training = samples[training_indices]
    fit = _identify_in_domain(domain, training, values[training_indices], generator)
    regime, slopes = _choose_regime_for_fit(options, fit, grid, radius, float(samples.t.max()))
    _count_blocks(float(samples.t.max()), regime)
    return Dataset(
        fit.operator,
        regime,
        choose_cutoff(options, fit.operator, grid),
        training,
        test,
        independent_count=len(training),
        fit=_describe_fit(domain, fit),
        initial_slopes=slopes,
        held_out=select_held_out_set(torch.arange(len(test)), radius > float(values.abs().max()), inputs),
    )


def _choose_domain(options: PicardOptions, operator: Operator, file_lengths: Sequence[float | None]) -> _Domain:
    """Take each length from --length, else from the JSON of --operator, else from the file's coordinates."""
    operator_fields = options.get_operator_fields()
    notes = []
    explicit_lengths = options.length or (operator.lengths if operator_fields & {"length", "lengths"} else ())
    if len(explicit_lengths) not in (0, 1, operator.dim):
        raise ValueError(
            f"--length must have one value, or one for each of the {operator.dim} axes, got {explicit_lengths}"
        )
    if len(explicit_lengths) == 1:
        explicit_lengths *= operator.dim
    pairs = [
        (length, file_length)
        for length, file_length in zip(explicit_lengths, file_lengths, strict=False)
        if file_length
    ]
    if any(not math.isclose(*pair, rel_tol=1e-3) for pair in pairs):
        replaced = format_lengths([file_length for _, file_length in pairs])
        notes.append(f"The specified lengths replace those of the file's coordinates, {replaced}.")
    specified_lengths = explicit_lengths or file_lengths
    lengths = tuple(length or default for length, default in zip(specified_lengths, operator.lengths, strict=True))
    if isinstance(operator, Interval):
        coefficients = tuple((options.diffusion or 1) * value for value in operator.diffusion)
        notes.append("The diffusion of an interval is not learned: it is that of --operator, times any --diffusion.")
        if not specified_lengths[0]:
            notes.append(f"The file has no coordinates, so the length {lengths[0]:.4g} was assumed.")
        return _Domain(replace(operator, length=lengths[0], diffusion=coefficients), (True,), 1, tuple(notes))
    diffusion = options.diffusion or (operator.diffusion if "diffusion" in operator_fields else None)
    is_first_length_assumed = diffusion is None and not any(specified_lengths)
    if is_first_length_assumed:
        notes.append(
            f"The file has no coordinates, so the length {lengths[0]:.4g} was assumed for the first axis. F does not "
            f"depend on it; the data determine only diffusion / length^{operator.order:g}. Pass --length to set it."
        )
    fitted_axes = [index + 1 for index, length in enumerate(specified_lengths) if not length]
    for axis in fitted_axes[int(is_first_length_assumed) :]:
        notes.append(f"The length of spatial axis {axis} was fitted, assuming that all axes have this diffusion.")
    reference = replace(operator, lengths=lengths, diffusion=1)
    return _Domain(reference, tuple(bool(length) for length in specified_lengths), diffusion, tuple(notes))


def _split_trajectories(values: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Return the indices of the training rows and of the test rows of `values`. The test has a fifth of the rows.

    The rows with the extreme values are for training, so that F is learned on the entire range of the data.
    """
    if len(values) < 2:
        raise ValueError(f"the data must have two trajectories or more, including one for the test, got {len(values)}")
    keys = torch.rand(len(values), generator=generator, dtype=torch.float64)
    keys[[int(values.amin(1).argmin()), int(values.amax(1).argmax())]] -= 1
    order = keys.argsort()
    test_count = max(1, len(values) // 5)
    return order[:-test_count], order[-test_count:]


def _identify_in_domain(
    domain: _Domain, data: Snapshots | Samples, values: Tensor, generator: torch.Generator
) -> Identification:
    """Call `identify_equation`, and append the relevant assumptions about `domain` to its error message."""
    value_range = float(values.min()), float(values.max())
    if value_range == (0, 0):
        raise ValueError("the data are all 0")
    try:
        return identify_equation(domain.reference, data, value_range, domain.known_lengths, domain.diffusion, generator)
    except ValueError as error:
        # Only an assumption that the fit cannot compensate for may be the cause.
        notes = domain.notes if all(domain.known_lengths) else ()
        raise ValueError(". ".join([str(error), " ".join(notes)]) if notes else str(error)) from None


def _choose_regime_for_fit(
    options: PicardOptions, fit: Identification, grid: tuple[int, ...], radius: float, max_horizon: float
) -> tuple[Regime, Tensor]:
    """Return a regime that admits the identified F, and the slopes of the rho that interpolates F.

    By default M = 2 C_S R, which makes delta = 1/2, and T is the longest up to `max_horizon` that (17) allows.
    """
    low, high = fit.reaction.low, fit.reaction.high
    points = torch.cat([fit.reaction.sample_range(), torch.zeros(1, dtype=torch.float64)]).unique()
    slope = max(float((fit.compute_reaction(points).diff() / points.diff()).abs().max()), 1e-6 / max_horizon)
    required_slope = options.lipschitz or _SLOPE_MARGIN * slope
    norm = compute_semigroup_norm(options, fit.operator, grid, options.horizon or min(max_horizon, 1 / required_slope))
    bound = options.bound or 2 * norm * radius
    max_product = compute_max_product(radius, bound, norm)
    horizon = options.horizon or min(max_horizon, max_product / required_slope)
    lipschitz = options.lipschitz or max_product / horizon

    default_pieces = min(2 * math.ceil(_CELLS_ON_RANGE * bound / (high - low)), MAX_PIECES)
    pieces = options.pieces if "pieces" in options.model_fields_set else default_pieces
    knots = torch.linspace(-bound, bound, pieces + 1, dtype=torch.float64)
    values = fit.compute_reaction(knots)
    slopes = values.diff() / knots.diff()
    is_needed = (knots[1:] > min(low, 0)) & (knots[:-1] < max(high, 0))
    clamping_error = float(((slopes.abs() - lipschitz).relu() * knots.diff())[is_needed].sum())
    if clamping_error > max(0.01 * float(fit.compute_reaction(points).abs().max()), 3 * fit.reaction_error):
        if options.lipschitz:
            raise ValueError(f"--lipschitz {lipschitz} is below {slope:.3g}, the largest slope of F in the data")
        lipschitz = required_slope  # so that the error of `build_regime` names a horizon that admits F
    return build_regime(radius, bound, lipschitz, horizon, norm), slopes.clamp(-lipschitz, lipschitz)


def _count_blocks(duration: float, regime: Regime) -> int:
    """Return the number of blocks in `duration`. Raise ValueError if it exceeds `MAX_BLOCKS`."""
    block_count = count_blocks(duration, regime.horizon)
    if block_count > MAX_BLOCKS:
        raise ValueError(
            f"a time of {duration:.4g} between observations takes {block_count} blocks of T = {regime.horizon:.4g}, "
            f"above the limit of {MAX_BLOCKS}; the default --horizon and --lipschitz give the fewest"
        )
    return block_count


def _describe_fit(domain: _Domain, fit: Identification) -> DataFit:
    is_learned = domain.diffusion is None
    return DataFit(
        value_range=(fit.reaction.low, fit.reaction.high),
        nonlinearity_error=fit.reaction_error,
        diffusion_error=fit.diffusion_error if is_learned else None,
        notes=list(domain.notes),
    )
