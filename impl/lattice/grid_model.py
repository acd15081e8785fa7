"""The FNO for real data on a grid that need not be periodic."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..arguments import validate_dtype_and_device
from ..caching import cache_tensors
from ..kernels.constants import evaluate_at_compile_time
from .convolution import Kernel
from .domain import GridDomain
from .model import LatticeFNO
from .points import Grid, Points
from .spectrum import Target

_INITIAL_KERNEL_GAIN = 0.2
"""A kernel starts small, because noise that training leaves in its high modes does not generalise."""


class GridFNO(LatticeFNO):
    """A `LatticeFNO` that maps data in their own units, on a grid of any size.

    The network receives the normalised input, 2 d + 1 functions of the position, and one channel for each symmetry,
    all padded with zeros. That channel is non-zero if the symmetry was applied, so the network can still represent an
    operator that violates it. The output is the mean of two predictions if the domain has reflections: one for the
    input, and one for its image under all of them. Their errors of first order in the grid spacing cancel.

    Parameters:
        modes: the index set on the padded domain, (modes, d).
        points: the grid of the training data, without padding.
        domain: the padding, the normalisation and the symmetries. It also determines the numbers of channels.
        options: `widths`, `lifting_widths`, `projection_widths`, `activation` and `method` of `LatticeFNO`.

    Raises:
        ValueError: if `domain` does not fit `points`.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Grid, GridDomain, GridFNO, box
        >>> model = GridFNO(box(1, 3), Grid([16]), GridDomain(padding=(0.25,), offsets=(0,)), widths=(4, 4))
        >>> model(torch.ones(2, 1, 40)).shape
        torch.Size([2, 1, 40])
    """

    def __init__(self, modes: Tensor, points: Grid, domain: GridDomain, **options: Any) -> None:
        if not isinstance(points, Grid) or points.dim != len(domain.padding):
            raise ValueError(f"points must be a Grid with the {len(domain.padding)} axes of domain, got {points}")
        channel_count = len(domain.input_means) + 2 * points.dim + 1 + len(domain.symmetries)
        super().__init__(
            modes, points, channels_in=channel_count, channels_out=len(domain.output_means), embedding="none", **options
        )
        self.domain = domain
        self.channels_in = len(domain.input_means)
        self._min_sizes = tuple((2 * self.spectrum.modes.abs().amax(dim=0) + 1).tolist())
        for name in ("input_means", "input_scales", "output_means", "output_scales"):
            self.register_buffer(name, torch.tensor(getattr(domain, name), dtype=torch.get_default_dtype()))
        with torch.no_grad():
            for module in self.modules():
                if isinstance(module, Kernel):
                    module.pairs.mul_(_INITIAL_KERNEL_GAIN)

    def forward(
        self, a: Tensor, points: Points | None = None, *, at: Target | None = None, a_at: Tensor | None = None
    ) -> Tensor:
        """Apply the operator.

        Parameters:
            a: the input, (batch, channels_in, *grid), on any grid of the domain. If that is too coarse for the modes,
                the input is interpolated linearly to a multiple of it.
            points: the grid of `a`, which may be omitted.
            at: the points of the output, as for `LatticeFNO`. The point k of n on an axis of `a` has the position k/n.
            a_at: the input at `at`. It is required with `at`.

        Returns:
            The output, (batch, channels_out, *shape of its points).
        """
        self._validate_input(a, points)
        if (at is None) != (a_at is None):
            raise ValueError("at and a_at must be passed together; for another resolution, pass a on that grid")
        factors = self._get_refinement_factors(tuple(a.shape[2:]))
        for axis, factor in enumerate(factors):
            a = _refine_axis(a, axis + 2, factor, is_periodic=not self.domain.padding[axis])
        if at is not None and a_at is not None:
            return self._predict_at(a, at, a_at)
        outputs = [self.predict_transformed(a, flags) for flags in self._list_views()]
        output = outputs[0] if len(outputs) == 1 else (outputs[0] + outputs[1]) / 2
        return output[tuple([slice(None, None, step) for step in (1, 1, *factors)])].contiguous()

    def predict_transformed(self, a: Tensor, flags: Sequence[bool]) -> Tensor:
        """Apply the symmetries with a true entry of `flags` to `a`, then the network, and then their inverses."""
        output = super().forward(*self._encode_grid(a, tuple(flags)))
        return self._decode_grid(output, a, flags)

    def predict_augmented(self, a: Tensor, flags: Sequence[Sequence[bool]]) -> Tensor:
        """Return `predict_transformed` with one row of `flags` for each sample, from one call of the network."""
        indices_by_flags: dict[tuple[bool, ...], list[int]] = {}
        for index, row in enumerate(flags):
            indices_by_flags.setdefault(tuple(row), []).append(index)
        groups = [(a[torch.tensor(indices)], row) for row, indices in indices_by_flags.items()]
        fields, grids = zip(*(self._encode_grid(*group) for group in groups), strict=True)
        outputs = super().forward(torch.cat(fields), grids[0]).split([len(field) for field in fields])
        decoded = torch.cat([self._decode_grid(output, *group) for output, group in zip(outputs, groups, strict=True)])
        order = torch.tensor([index for indices in indices_by_flags.values() for index in indices])
        return decoded[order.argsort()]

    def _count_network_channels(self) -> int:
        matrix: Tensor = self.lifting.matrices[0]
        return matrix.shape[1]

    def _validate_input(self, a: Tensor, points: Points | None) -> None:
        validate_dtype_and_device("a", a, self.lifting.matrices[0])
        dim = len(self.domain.padding)
        if a.is_complex() or a.ndim != dim + 2 or a.shape[1] != self.channels_in or 0 in a.shape[1:]:
            raise ValueError(
                f"a must be real with shape (batch, {self.channels_in}, *grid) for a grid of dimension {dim}, got "
                f"{a.dtype} of shape {tuple(a.shape)}"
            )
        if points is not None and not (isinstance(points, Grid) and points.shape == tuple(a.shape[2:])):
            raise ValueError(f"points must be the grid of a, Grid({list(a.shape[2:])}), got {points}")

    def _list_views(self) -> list[tuple[bool, ...]]:
        """Return the flags of the predictions that `forward` averages."""
        reflections = tuple([len(symmetry.axes) == 1 for symmetry in self.domain.symmetries])
        return [(False,) * len(reflections), *([reflections] if any(reflections) else [])]

    def _get_refinement_factors(self, shape: tuple[int, ...]) -> list[int]:
        sizes = zip(shape, self.domain.pad_shape(shape), self._min_sizes, strict=True)
        return [1 if padded_size >= min_size else -(-min_size // size) for size, padded_size, min_size in sizes]

    def _encode_grid(self, a: Tensor, flags: tuple[bool, ...]) -> tuple[Tensor, Grid]:
        """Return the input of the network, and its padded grid."""
        features = _get_grid_features(self.domain, tuple(a.shape[2:]), flags, a.dtype, a.device)
        for symmetry, is_applied in zip(self.domain.symmetries, flags, strict=True):
            a = symmetry.move_values(a) if is_applied else a
        shape = tuple(a.shape[2:])
        padded_shape = self.domain.pad_shape(shape)
        widths = [
            width for size, padded_size in zip(shape, padded_shape, strict=True) for width in (padded_size - size, 0)
        ]
        return nn.functional.pad(self._encode_values(a, features, flags), widths[::-1]), _create_grid(padded_shape)

    def _decode_grid(self, output: Tensor, a: Tensor, flags: Sequence[bool]) -> Tensor:
        """Return the prediction for `a` from the `output` of the network on the padded grid."""
        symmetries = [
            symmetry for symmetry, is_applied in zip(self.domain.symmetries, flags, strict=True) if is_applied
        ]
        output = output[tuple([slice(size) for size in (None, None, *a.shape[2:])])]
        for symmetry in reversed(symmetries):
            output = symmetry.move_values(output)
        return self._decode_values(output, a, flags)

    def _encode_values(self, a: Tensor, features: Tensor, flags: Sequence[bool]) -> Tensor:
        sign = self._get_sign(flags)
        normalised = (sign * a - self._get_channel_values("input_means", a)) / self._get_channel_values(
            "input_scales", a
        )
        return torch.cat([normalised, features.expand(a.shape[0], *features.shape)], dim=1)

    def _decode_values(self, output: Tensor, a: Tensor, flags: Sequence[bool]) -> Tensor:
        output = output * self._get_channel_values("output_scales", a) + self._get_channel_values("output_means", a)
        output = self._get_sign(flags) * output
        return output + a[:, : output.shape[1]] if self.domain.is_residual else output

    def _get_sign(self, flags: Sequence[bool]) -> int:
        return math.prod([symmetry.sign for symmetry, flag in zip(self.domain.symmetries, flags, strict=True) if flag])

    def _get_channel_values(self, name: str, like: Tensor) -> Tensor:
        values: Tensor = getattr(self, name)
        return values.view(-1, *[1] * (like.ndim - 2))

    def _predict_at(self, a: Tensor, at: Target, a_at: Tensor) -> Tensor:
        expected_shape = (len(a), self.channels_in, *self.spectrum.validate_target(at))
        if a_at.shape != expected_shape:
            raise ValueError(f"a_at must have shape {expected_shape}, got {tuple(a_at.shape)}")
        positions = (at if isinstance(at, Tensor) else at.coordinates()).to(a.device, torch.float64)
        sizes = positions.new_tensor(a.shape[2:])
        outputs = []
        for flags in self._list_views():
            field, grid = self._encode_grid(a, flags)
            is_reflected = [False] * len(sizes)
            for symmetry, is_applied in zip(self.domain.symmetries, flags, strict=True):
                is_reflected[symmetry.axes[0]] ^= is_applied
            mask = torch.tensor(is_reflected, device=a.device)
            x = positions + positions.new_tensor(self.domain.offsets) / sizes
            features = _compute_features(self.domain, torch.where(mask, 1 - x, x).unbind(-1), flags).to(a)
            indices = torch.where(mask, sizes - 1 - positions * sizes, positions * sizes)
            field_at = self._encode_values(a_at, features, flags)
            output = super().forward(field, grid, at=indices / positions.new_tensor(grid.shape), a_at=field_at)
            outputs.append(self._decode_values(output, a_at, flags))
        return torch.stack(outputs).mean(dim=0)


@evaluate_at_compile_time
def _create_grid(shape: tuple[int, ...]) -> Grid:
    return Grid(shape)


@cache_tensors(max_size=64)
def _get_grid_features(
    domain: GridDomain, shape: tuple[int, ...], flags: tuple[bool, ...], dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Return `_compute_features` at the images of the points of a grid under the symmetries `flags`."""
    axes = [
        (torch.arange(size, dtype=torch.float64, device="cpu") + offset) / size
        for size, offset in zip(shape, domain.offsets, strict=True)
    ]
    for symmetry, is_applied in zip(domain.symmetries, flags, strict=True):
        first, last = symmetry.axes[0], symmetry.axes[-1]
        if is_applied and first == last:
            axes[first] = 1 - axes[first].flip(0)
        elif is_applied:
            axes[first], axes[last] = axes[last], axes[first]
    return _compute_features(domain, torch.meshgrid(axes, indexing="ij"), flags).to(device, dtype)


def _compute_features(domain: GridDomain, coordinates: Sequence[Tensor], flags: Sequence[bool]) -> Tensor:
    """Return the channels for the position and the `flags`. The factor of a padded axis vanishes at its ends."""
    channels = []
    window = torch.ones_like(coordinates[0])
    for x, fraction in zip(coordinates, domain.padding, strict=True):
        channels += [torch.sin(math.pi * x) if fraction else torch.cos(2 * math.pi * x), torch.sin(2 * math.pi * x)]
        window = window * torch.sin(math.pi * x) if fraction else window
    return torch.stack([*channels, window, *(flag * window for flag in flags)])


def _refine_axis(values: Tensor, dim: int, factor: int, is_periodic: bool) -> Tensor:
    """Insert `factor` - 1 linearly interpolated points after each point of the axis `dim`."""
    if factor == 1:
        return values
    size = values.shape[dim]
    following = torch.cat([values.narrow(dim, 1, size - 1), values.narrow(dim, 0 if is_periodic else size - 1, 1)], dim)
    points = [torch.lerp(values, following, index / factor) for index in range(factor)]
    return torch.stack(points, dim + 1).flatten(dim, dim + 1)
