"""The predictions of a Picard FNO for the initial data in a file."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fnocheck import impl
from fnocheck.impl.arguments import check_size_limit
from fnocheck.impl.data.axes import name_spatial_axes, parse_axes
from fnocheck.impl.data.keys import Selection
from fnocheck.impl.data.picard_files import read_queries
from fnocheck.impl.picard.model import count_blocks

from ..picard.options import PicardOptions
from ..picard.rollout import compute_file_nodes, compute_nodes, get_min_size, predict_at_times
from .picard_files import TrajectoryReader
from .predictor import BATCH_VALUE_COUNT, MAX_BATCH_OUTPUT_VALUES, EvaluationBatch, PredictionBatch, Predictor

MAX_TRAJECTORY_VALUES = 2**28
"""The limit on times x points of one predicted trajectory."""

_MAX_DEFAULT_TIME_COUNT = 256


class PicardPredictor(Predictor):
    """Applies `model`. `origin` is the metadata of its checkpoint, which is empty unless `fnocheck train` wrote it."""

    def __init__(self, model: impl.PicardFNO, origin: Mapping[str, Any]) -> None:
        super().__init__(model.dim)
        self.model = model
        request = PicardOptions.model_validate(origin.get("request", {}))
        axes = parse_axes(request.axes) if request.axes else None
        self._reader = TrajectoryReader(
            model.operator, Selection(request.input_key, request.target_key, axes), self.add_note
        )
        self._training_grid = tuple(origin.get("grid") or [get_min_size(model) + 1] * model.dim)
        self._weight = next(model.parameters())

    @torch.no_grad()
    def iterate_evaluations(self, path: Path, selection: Selection) -> Iterator[EvaluationBatch]:
        for file in self._reader.iterate_parts(path, selection):
            if file.has_queries:
                samples = read_queries(file).to(self._weight.device)
                for indices in torch.arange(len(samples)).split(max(1, BATCH_VALUE_COUNT // samples.inputs[0].numel())):
                    batch = samples[indices]
                    values = self.model.query_rollout(self._reader.validate_dim(batch.inputs, path), batch.x, batch.t)
                    yield EvaluationBatch(values[:, None].cpu(), batch.targets[:, None].cpu(), None, ["queries"])
                continue
            snapshots, _ = self._reader.read_snapshots(file, path)
            grid = tuple(snapshots.u.shape[2:])
            nodes = compute_nodes(self.model.operator, grid)
            labels = [f"t = {time:.4g}" for time in snapshots.t[1:].tolist()]
            for u in snapshots.u.split(self._choose_batch_size(len(snapshots.t), grid, grid)):
                predictions = self._predict_batch(u[:, 0], snapshots.t[1:] - snapshots.t[0], nodes)
                yield EvaluationBatch(predictions, u[:, 1:], impl.Grid(grid), labels)

    def iterate_predictions(
        self, path: Path, selection: Selection, grid: tuple[int, ...] | None, time: float | None
    ) -> Iterator[PredictionBatch]:
        spatial_axes = name_spatial_axes(self.dim)
        operator = self.model.operator
        for u0, file_grid, file_times in self._reader.iterate_initial_data(path, selection):
            times = self._list_times(time or self.model.regime.horizon) if time or file_times is None else file_times
            batch_size = self._choose_batch_size(len(times), tuple(u0.shape[1:]), grid or file_grid)
            if grid and grid != file_grid:
                nodes = compute_nodes(operator, grid)
            else:
                nodes = compute_file_nodes(operator, u0.shape[1:], file_grid)
            coordinates = {"t": times, **dict(zip(spatial_axes, nodes, strict=True))}
            for batch in u0.split(batch_size):
                values = self._predict_batch(batch, times, nodes)
                yield PredictionBatch(values, ("sample", "time", *spatial_axes), coordinates)

    def create_example(self, grid: tuple[int, ...] | None) -> tuple[nn.Module, Tensor]:
        grid = grid or self._training_grid
        check_size_limit("times x points", (self.model.steps + 1) * math.prod(grid), MAX_TRAJECTORY_VALUES)
        noise = torch.rand(2, *grid, dtype=self._weight.dtype, generator=torch.Generator().manual_seed(0))
        return self.model, self.model.regime.radius * (noise - 0.5)

    def use_matrix_transforms(self) -> None:
        self.model.method = "matrix"

    def _list_times(self, time: float) -> Tensor:
        """Return equally spaced times from 0 to `time`, about one for each block."""
        interval_count = min(count_blocks(time, self.model.regime.horizon), _MAX_DEFAULT_TIME_COUNT)
        return torch.linspace(0, time, interval_count + 1, dtype=torch.float64)

    def _choose_batch_size(self, time_count: int, input_grid: tuple[int, ...], output_grid: tuple[int, ...]) -> int:
        value_count = time_count * math.prod(output_grid)
        check_size_limit("times x points", value_count, MAX_TRAJECTORY_VALUES)
        return max(1, min(BATCH_VALUE_COUNT // math.prod(input_grid), MAX_BATCH_OUTPUT_VALUES // value_count))

    def _predict_batch(self, u0: Tensor, times: Tensor, nodes: Sequence[Tensor]) -> Tensor:
        predictions = predict_at_times(self.model, u0.to(self._weight), times, nodes).cpu()
        radius = self.model.regime.radius
        if max(float(u0.abs().max()), float(predictions.abs().max())) > 1.01 * radius:
            self.add_note(f"|u| exceeds R = {radius:.4g}, the bound of the training data; there F is extrapolated.")
        return predictions
