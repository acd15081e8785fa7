"""The FNO for real data on a grid: its padding, normalisation, symmetries and other resolutions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from fnocheck.reference.lattice import direct_sums

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, compare_output, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import TensorGrid
from . import cases
from .cases import PAPER
from .sized_networks import ModeSample, SizedNetworkCase

_SAMPLE_COUNT = 5
_NORMALISATION = {
    "input_means": (0.25, -1.0, 0.5),
    "input_scales": (0.5, 2.0, 1.0),
    "output_means": (1.0, -0.5),
    "output_scales": (4.0, 0.5),
}


@dataclass(frozen=True)
class GridModelCase:
    """A model on the grid `shape`, with three input and two output channels.

    Its input is on the grid `input_shape`, which it must refine by `refinement`. A symmetry is (axes, sign).
    """

    shape: tuple[int, ...]
    padding: tuple[float, ...]
    offsets: tuple[float, ...]
    symmetries: tuple[tuple[tuple[int, ...], int], ...] = ()
    is_residual: bool = False
    input_shape: tuple[int, ...] | None = None
    refinement: int = 1

    @property
    def domain_fields(self) -> dict[str, Any]:
        names = ("padding", "offsets", "symmetries", "is_residual")
        return _NORMALISATION | {name: getattr(self, name) for name in names}

    def build_network(self, shape: Sequence[int]) -> SizedNetworkCase:
        """Return the network on the padded grid, for an input on the grid `shape`."""
        dim = len(shape)
        points = TensorGrid(tuple(round(size * (1 + part)) for size, part in zip(shape, self.padding, strict=True)))
        channel_count = 3 + 2 * dim + 1 + len(self.symmetries)
        return SizedNetworkCase(ModeSample((3,) * dim, 24), points, False, widths=(3, 4, 3), channels_in=channel_count)

    def compute_prediction(self, a: Array, flags: Sequence[bool]) -> Array:
        """Return the prediction for `a` through the symmetries `flags`, from the direct sums."""
        shape = a.shape[2:]
        network = self.build_network(shape)
        constants = {name: np.reshape(values, (-1, 1)) for name, values in _NORMALISATION.items()}
        indices = np.indices(shape).reshape(len(shape), -1)
        sizes = np.array(shape)[:, None]
        x = (indices + np.array(self.offsets)[:, None]) / sizes
        applied = [symmetry for symmetry, flag in zip(self.symmetries, flags, strict=True) if flag]
        for axes, _ in applied:  # each point moves to its image
            rows = list(axes)
            indices[rows] = sizes[rows] - 1 - indices[rows] if len(axes) == 1 else indices[rows[::-1]]
            x[rows] = 1 - x[rows] if len(axes) == 1 else x[rows[::-1]]
        sign = prod(sign for _, sign in applied)
        is_padded = np.array(self.padding)[:, None] > 0
        window = np.where(is_padded, np.sin(np.pi * x), 1).prod(axis=0)
        waves = np.stack([np.where(is_padded, np.sin(np.pi * x), np.cos(2 * np.pi * x)), np.sin(2 * np.pi * x)], axis=1)
        values = a.reshape(*a.shape[:2], -1)
        columns = np.ravel_multi_index(tuple(indices), network.points.shape)
        field = np.zeros((len(a), network.channels_in, prod(network.points.shape)))
        field[:, :3, columns] = (sign * values - constants["input_means"]) / constants["input_scales"]
        field[:, 3:, columns] = np.vstack([*waves, window, *(flag * window for flag in flags)])
        oracle = direct_sums.DirectNetwork(network.modes, network.points.exact, network.build_weights())
        output = oracle.compute_output(field)[..., columns] * constants["output_scales"] + constants["output_means"]
        return np.reshape(sign * output + self.is_residual * values[:, :2], (len(a), 2, *shape))

    def refine_input(self, a: Array) -> Array:
        """Interpolate `a` linearly: periodically on an axis without padding, and else with a constant end."""
        for axis, fraction in enumerate(self.padding, 2):
            size = a.shape[axis]
            x = np.arange(size * self.refinement) / self.refinement
            matrix = [np.interp(x, np.arange(size), row, period=None if fraction else size) for row in np.eye(size)]
            a = np.moveaxis(np.tensordot(a, matrix, (axis, 0)), -1, axis)
        return a


_SQUARE = GridModelCase((8, 8), (0.25, 0.25), (0, 0.5), (((0,), -1), ((1,), 1), ((0, 1), -1)))
_CHANNEL = GridModelCase((8, 7), (0.5, 0), (0, 0), (((1,), -1),), is_residual=True)


@claim(
    id="lattice.grid_model",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (3)-(4)",
    statement="A GridFNO is the FNO on the padded domain, for the normalised input with channels for the position and "
    "the symmetries, restricted to the domain and returned to the data's units. It averages over the reflection of all "
    "symmetric axes, pads another grid by the same fraction, and interpolates a grid that is too coarse for its modes.",
    hypotheses="The padding is a whole number of points on each grid.",
    needs=("run_grid_fno",),
    pinned=(
        GridModelCase((8,), (0.25,), (0,)),
        _SQUARE,
        _CHANNEL,
        replace(_SQUARE, input_shape=(16, 12)),
        replace(_CHANNEL, input_shape=(4, 5), refinement=2),
        GridModelCase((7, 8, 8), (0, 0.125, 0.125), (0.5, 0, 0), (((0,), 1), ((1, 2), 1))),
    ),
)
def check_grid_model(subject: BuiltInSubject, case: GridModelCase) -> Iterator[Inequality]:
    random = np.random.RandomState(0)
    a = cases.sample_noise(random, (_SAMPLE_COUNT, 3, *(case.input_shape or case.shape)))
    flags = random.randint(2, size=(_SAMPLE_COUNT, len(case.symmetries))).astype(bool).tolist()
    refined = case.refine_input(a)
    network = case.build_network(refined.shape[2:])
    outputs = subject.run_grid_fno(
        a, flags, case.domain_fields, TensorGrid(case.shape), network.modes, network.build_weights()
    )
    views = [False] * len(case.symmetries), [len(axes) == 1 for axes, _ in case.symmetries]
    mean = np.mean([case.compute_prediction(refined, view) for view in views], axis=0)
    mean = mean[(slice(None),) * 2 + (slice(None, None, case.refinement),) * len(case.shape)]
    expected = {"forward": mean}
    if case.input_shape is None:
        samples = [case.compute_prediction(sample[None], row) for sample, row in zip(a, flags, strict=True)]
        expected |= {"at": mean, "augmented": np.concatenate(samples)}
    for name, values in expected.items():
        yield compare_output(
            f"the output of {name}", outputs[name], values, network.compute_tolerance(subject) * sup(values)
        )
