"""The predictions of a lattice FNO, or of a `GridFNO`, for the inputs in a file."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from pydantic import JsonValue
from torch import Tensor, nn

from fnocheck import impl
from fnocheck.impl.arguments import check_size_limit
from fnocheck.impl.data.axes import name_spatial_axes, transpose_axes
from fnocheck.impl.data.keys import Selection
from fnocheck.impl.data.pairs import FilePairs
from fnocheck.impl.lattice.points import Points
from fnocheck.impl.lattice.spectrum import Target
from fnocheck.impl.lattice.training import list_widths

from ..lattice.file_data import read_points, read_time_step
from ..lattice.metadata import LatticeMetadata
from ..lattice.options import LatticeOptions
from .interpolation import compute_positions, interpolate_field
from .lattice_files import ModelFileReader
from .predictor import BATCH_VALUE_COUNT, MAX_BATCH_OUTPUT_VALUES, EvaluationBatch, PredictionBatch, Predictor

MAX_HIDDEN_VALUES = 2**30
"""The limit on the points of a prediction times the model's width, and on the values of one rollout."""

_TIME_TOLERANCE = 1e-3


class _OnPoints(nn.Module):
    """A model whose input and output are on fixed `points`."""

    def __init__(self, model: impl.LatticeFNO, points: Points) -> None:
        super().__init__()
        self.model = model
        self.points = points

    def forward(self, a: Tensor) -> Tensor:
        output: Tensor = self.model(a, self.points)
        return output


class LatticePredictor(Predictor):
    """Applies `model`. `origin` is the metadata of its checkpoint, which is empty unless `fnocheck train` wrote it."""

    def __init__(self, model: impl.LatticeFNO, origin: Mapping[str, JsonValue]) -> None:
        super().__init__(model.spectrum.points.dim)
        self.model = model
        self.metadata = LatticeMetadata.model_validate({"request": LatticeOptions(), "sha256": None, **origin})
        self._reader = ModelFileReader(self.metadata, model.spectrum.points.shape, model.channels_in)
        self._weight = model.projection.matrices[-1]
        self._output_channel_count = len(self._weight)
        self._mode_count = len(model.spectrum.modes)  # A `GridFNO` refines a coarse grid to at least as many points.

    def iterate_evaluations(self, path: Path, selection: Selection) -> Iterator[EvaluationBatch]:
        pairs = self._reader.open_pairs(path, selection)
        points = self._validate_inputs(pairs)
        if pairs.target_channel_count != self._output_channel_count:
            raise ValueError(
                f"the targets in {path} must have the model's {self._output_channel_count} channels, got "
                f"{pairs.target_channel_count}; check --target-key and --axes"
            )
        self._validate_time_step(pairs)
        pairs.validate()
        self.add_note(pairs.describe())
        labels = [f"channel {index}" for index in range(pairs.target_channel_count)]
        value_count = 2 * BATCH_VALUE_COUNT * points.size // max(points.size, self._mode_count)
        for a, u in pairs.iterate_batches(torch.arange(len(pairs)), value_count):
            yield EvaluationBatch(self._predict_batch(a, points, None), u, points, labels)

    def iterate_predictions(
        self, path: Path, selection: Selection, grid: tuple[int, ...] | None, time: float | None
    ) -> Iterator[PredictionBatch]:
        pairs = self._reader.open_inputs(path, selection)
        points = self._validate_inputs(pairs)
        point_count = max(points.size, math.prod(grid or ()))
        width = max(list_widths(self.model))
        check_size_limit("the number of points x the model's width", point_count * width, MAX_HIDDEN_VALUES)
        times = None if time is None else self._list_times(time, pairs, point_count)
        pairs.validate(inputs_only=True)
        for field in pairs.inputs:
            self.add_note(f"{path}: the input {field.array.name} has the axes {','.join(field.axes)}.")
        batch_size = max(1, BATCH_VALUE_COUNT // max(point_count, self._mode_count))
        leading_axes = ("sample",) if times is None else ("sample", "time")
        model_axes = (*leading_axes, "channel", *name_spatial_axes(len(grid or points.shape)))
        axes = self._choose_output_axes(pairs, model_axes)
        if times is None:
            for indices in torch.arange(len(pairs)).split(batch_size):
                values = self._predict_batch(pairs.read_inputs(indices), points, grid)
                yield PredictionBatch(transpose_axes("u", values, model_axes, axes), axes)
            return
        batch_size = max(1, min(batch_size, MAX_BATCH_OUTPUT_VALUES // (len(times) * point_count)))
        for indices in (torch.arange(pairs.sample_count) * pairs.pairs_per_sample).split(batch_size):
            values = self._roll_out(pairs.read_inputs(indices), points, grid, len(times) - 1)
            yield PredictionBatch(transpose_axes("u", values, model_axes, axes), axes, {"t": times})

    def create_example(self, grid: tuple[int, ...] | None) -> tuple[nn.Module, Tensor]:
        model = self.model
        points = impl.Grid(grid) if grid else model.spectrum.points
        check_size_limit("the number of points x the model's channels", points.size * model.channels_in, 2**26)
        dtype = self._weight.dtype.to_complex() if model.spectrum.complex_data else self._weight.dtype
        noise = torch.randn(
            2, *points.shape, model.channels_in, dtype=dtype, generator=torch.Generator().manual_seed(0)
        )
        if isinstance(model, impl.GridFNO):
            example = noise * torch.tensor(model.domain.input_scales) + torch.tensor(model.domain.input_means)
        else:
            example = noise * model.units.spread + model.units.centre
        return (_OnPoints(model, points).eval() if grid else model), example.movedim(-1, 1).contiguous()

    def use_matrix_transforms(self) -> None:
        self.model.spectrum.method = "matrix"

    def _validate_inputs(self, pairs: FilePairs) -> Points:
        """Return the points of `pairs`. Raise ValueError unless the model accepts their inputs."""
        path = pairs.file.path
        training_points = self.model.spectrum.points
        points = read_points(pairs, None)
        if isinstance(points, impl.Grid) and points.shape == training_points.shape:
            points = training_points  # a file on the model's lattice need not repeat its generating vector
        if points.dim != self.dim:
            raise ValueError(f"the model was trained on {training_points}, but {path} has {points}; check --axes")
        if pairs.input_channel_count != self.model.channels_in:
            raise ValueError(
                f"the inputs in {path} must have the model's {self.model.channels_in} channels, got "
                f"{pairs.input_channel_count}; check --input-key and --axes"
            )
        if not isinstance(self.model, impl.GridFNO) and (
            pair := impl.find_collision(self.model.spectrum.modes, points)
        ):
            raise ValueError(
                f"the model's modes {pair[0]} and {pair[1]} take the same values on the {points} of {path}"
            )
        if not self.model.spectrum.complex_data and pairs.is_complex:
            raise ValueError(f"the model was trained on real data, but the arrays in {path} are complex")
        return points

    def _validate_time_step(self, pairs: FilePairs) -> None:
        actual = read_time_step(pairs)
        expected = self.metadata.time_step
        if actual and expected and not math.isclose(actual, expected, rel_tol=_TIME_TOLERANCE):
            raise ValueError(f"{pairs.file.path} must have the model's time step {expected:.6g}, got {actual:.6g}")

    def _list_times(self, time: float, pairs: FilePairs, point_count: int) -> Tensor:
        """Return 0 and the times of the steps up to `time`. If the training file had no times, a step has length 1."""
        if not self.metadata.is_time_step:
            raise ValueError("--time needs a model that was trained on trajectories, but this one maps input to target")
        state_field_count = len(self.metadata.target_keys)
        if any(field.time_count > 1 for field in pairs.inputs[state_field_count:]):
            raise ValueError("--time needs a model whose other inputs, beside its state, are constant in time")
        time_step = self.metadata.time_step or 1
        step_count = round(time / time_step)
        if not math.isclose(step_count, time / time_step, rel_tol=_TIME_TOLERANCE):
            raise ValueError(f"--time must be a multiple of the model's time step {time_step:.6g}, got {time:g}")
        value_count = step_count * self._output_channel_count * point_count
        check_size_limit("time steps x channels x points", value_count, MAX_HIDDEN_VALUES)
        return torch.linspace(0, time, step_count + 1, dtype=torch.float64)

    def _choose_output_axes(self, pairs: FilePairs, model_axes: tuple[str, ...]) -> tuple[str, ...]:
        """Return the axes of the file's targets if the predictions can have them, and otherwise `model_axes`."""
        axes = [axis for axis in pairs.targets[0].axes if axis != "time" or axis in model_axes]
        if "time" in model_axes and "time" not in axes:
            axes.insert(1, "time")
        required_axes = [axis for axis in model_axes if axis != "channel" or self._output_channel_count > 1]
        is_accepted = axes[0] == "sample" and sorted(axes) in (sorted(model_axes), sorted(required_axes))
        return tuple(axes) if is_accepted else model_axes

    def _roll_out(self, a: Tensor, points: Points, grid: tuple[int, ...] | None, step_count: int) -> Tensor:
        """Return the initial state and each step, (batch, time, channel, *grid). The steps are taken on `points`."""
        state_count = self._output_channel_count
        states = [a[:, :state_count]]
        for _ in range(step_count):
            states.append(self._predict_batch(torch.cat([states[-1], a[:, state_count:]], dim=1), points, None))
        return torch.stack([self._interpolate(state, points, grid)[0] if grid else state for state in states], dim=1)

    @torch.no_grad()
    def _predict_batch(self, a: Tensor, points: Points, grid: tuple[int, ...] | None) -> Tensor:
        a = a.to(self._weight.device, self._weight.dtype.to_complex() if a.is_complex() else self._weight.dtype)
        at: Target | None = None
        a_at = None
        if grid and isinstance(points, impl.Lattice):
            at = impl.Grid(grid)
        elif grid and grid != points.shape:
            a_at, at = self._interpolate(a, points, grid)
        try:
            output: Tensor = self.model(a, points, at=at, a_at=a_at)
        except ValueError as error:  # the command has no option for a_at
            raise ValueError(str(error).replace("pass them as a_at", "omit --resolution")) from None
        return output.cpu()

    def _interpolate(self, values: Tensor, points: Points, grid: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """Return `values` on `grid`, and the positions of its points for the model, (*grid, d)."""
        if isinstance(points, impl.Lattice):
            raise ValueError(f"--time with --resolution needs inputs on a grid, got {points}")
        domain = impl.GridDomain(padding=(0,) * self.dim, offsets=(0,) * self.dim)
        if isinstance(self.model, impl.GridFNO):
            domain = self.model.domain
        positions = list(map(compute_positions, points.shape, grid, domain.offsets))
        interpolated = interpolate_field(values, positions, [not fraction for fraction in domain.padding])
        return interpolated, torch.stack(torch.meshgrid(positions, indexing="ij"), dim=-1)
