"""Transforms real or complex fields to their Fourier coefficients on an index set, and back.

Inside a model a field is a real tensor (points, parts, batch, channels), with one part for real data and the real and
imaginary parts for complex data. The matrices W are real and the activation acts on each part, so only the
coefficients are complex. They are stored as real tensors (free modes, 2, batch, channels).
"""

import weakref
from typing import Any

import torch
from torch import Tensor

from ..arguments import validate_dtype_and_device
from ..caching import call_untraced
from ..kernels.buffers import free_idle_buffers
from ..kernels.constants import evaluate_at_compile_time
from ..kernels.method import Method, validate_method
from ..kernels.modes import is_autograd_inactive
from .compiled_plan import CompiledPlan
from .index_sets import convert_modes
from .plans import Plan, build_compiled_plan, get_free_modes, get_plan
from .points import Points, validate_points, validate_reconstruction
from .product_points import find_axis_coordinates, synthesise_on_product
from .transform import PrunedTransform, synthesise_at

Target = Points | Tensor
"""The points of an output: a grid, a lattice, or coordinates of shape (*shape, d)."""

_MAX_CACHED_PLANS = 8


def multiply_by_i(coefficients: Tensor) -> Tensor:
    """Multiply `coefficients`, (free modes, 2, ...), by the imaginary unit."""
    real, imaginary = coefficients.unbind(1)
    return torch.stack([-imaginary, real], dim=1)


def move_points_first(parts: Tensor) -> Tensor:
    """Return the field `parts` in contiguous memory."""
    if parts.is_contiguous():
        return parts
    return parts.reshape(len(parts), -1).contiguous().view(parts.shape)  # torch transposes a matrix in blocks


class Spectrum:
    """The index set and the default points that the layers of a model share, with a cache of their transforms.

    Attributes:
        modes: the index set, (modes, d).
        free_indices: the row of `modes` of each of the `FreeModes`.
        mirror_indices: for real data, the row of -h for each free mode h.
        origin_index: the index of h = 0 among the free modes, or None if it is not a mode.
    """

    def __init__(self, modes: Tensor, points: Points, complex_data: bool, allow_aliasing: bool, method: Method) -> None:
        self.points = validate_points(points)
        self.modes = convert_modes(modes, points.dim).to("cpu", copy=True)
        self.method = validate_method(method)
        self.complex_data = complex_data
        self.allow_aliasing = allow_aliasing
        self._free_modes = free_modes = get_free_modes(self.modes, complex_data)
        self.free_indices = torch.from_numpy(free_modes.indices.copy())
        self.mirror_indices = torch.from_numpy(free_modes.mirror_indices.copy())
        self.origin_index = free_modes.origin_index
        self._multiplicities = torch.from_numpy(free_modes.multiplicities)
        self._plans: dict[tuple[Points, torch.dtype, torch.device], Plan] = {}
        self._compiled_plans: dict[Points, CompiledPlan | None] = {}
        self._validated_points: set[Points] = set()
        self.resolve_points(points)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Discard the cached plans, whose tensors `torch.load(map_location=...)` may have moved to another device."""
        vars(self).update(state, _plans={}, _compiled_plans={})

    def resolve_points(self, points: Points | None) -> Points:
        """Return `points`, or the default points for None. Raise AliasingError unless their aliasing is allowed."""
        points = self.points if points is None else validate_points(points)
        self._validate_reconstruction(points)
        return points

    def validate_target(self, target: Target) -> tuple[int, ...]:
        """Return the shape of a field at `target`. Raise an error if its type or its dimension is wrong."""
        if isinstance(target, Tensor):
            self._validate_dim(target.shape[-1] if target.ndim else 0)
            return tuple(target.shape[:-1])
        if not isinstance(target, Points):
            raise TypeError(f"at must be a Grid, a Lattice or a tensor of coordinates, got {type(target).__name__}")
        self._validate_dim(target.dim)
        return target.shape

    def validate_field(self, name: str, field: Tensor, channel_count: int, target: Target, like: Tensor) -> None:
        """Raise ValueError, naming the parameter `name`, unless `field` is (batch, `channel_count`, *target shape).

        It must also have the precision and the device of `like`.
        """
        validate_dtype_and_device(name, field, like)
        expected_shape = (channel_count, *self.validate_target(target))
        if field.shape[1:] != expected_shape or field.numel() == 0:
            raise ValueError(
                f"{name} must have shape (batch, {', '.join(map(str, expected_shape))}) at these points and not be "
                f"empty, got {tuple(field.shape)}"
            )
        if field.is_complex() and not self.complex_data:
            raise ValueError(f"{name} is complex, but the model was built with complex_data=False")

    def split_parts(self, field: Tensor) -> Tensor:
        """Convert `field`, (batch, channels, *shape), to (points, parts, batch, channels)."""
        batch_size, channel_count = field.shape[:2]
        if not field.is_complex():
            parts = field.reshape(1, batch_size, channel_count, -1)
            parts = torch.cat([parts, torch.zeros_like(parts)]) if self.complex_data else parts
        else:
            pairs = torch.view_as_real(field.resolve_conj()).reshape(batch_size, channel_count, -1, 2)
            parts = pairs.permute(3, 0, 1, 2).contiguous()
        return parts.permute(3, 0, 1, 2)

    def join_parts(self, parts: Tensor, target: Target) -> Tensor:
        """Convert `parts` to a contiguous field (batch, channels, *shape of `target`); the inverse of `split_parts`."""
        parts = parts.permute(2, 3, 0, 1).contiguous()
        field = torch.view_as_complex(parts) if self.complex_data else parts
        return field.view(*field.shape[:2], *self.validate_target(target))

    def arrange_memory(self, parts: Tensor, target: Target) -> Tensor:
        """Return `parts` with the point axis first in memory for a matrix transform, and last for an FFT."""
        if isinstance(target, Tensor) or isinstance(self.get_plan(target, parts).transform, PrunedTransform):
            return move_points_first(parts)
        return parts.movedim(0, 3).contiguous().movedim(3, 0)

    def analyse(self, parts: Tensor, points: Points) -> Tensor:
        """Return the coefficients of eq. (10) of the field `parts`."""
        plan = self.get_plan(points, parts)
        point_count, _, batch_size, channel_count = parts.shape
        amplitudes = plan.transform.analyse(parts.reshape(point_count, -1))
        amplitudes = amplitudes.reshape(-1, batch_size * channel_count)
        return plan.analysis_matrix.multiply(amplitudes).view(-1, 2, batch_size, channel_count)

    def synthesise(self, coefficients: Tensor, target: Target, points_first: bool = False) -> Tensor:
        """Return the parts at `target` of the Fourier series with these `coefficients`, over the entire index set.

        `points_first` requests the point axis first in memory; see `Transform.synthesise`.
        """
        mode_count, _, batch_size, channel_count = coefficients.shape
        part_count = 2 if self.complex_data else 1
        if isinstance(target, Tensor):
            if self.complex_data:  # the imaginary part of c e_h is the real part of -i c e_h
                coefficients = torch.stack([coefficients, -multiply_by_i(coefficients)], dim=2)
            else:
                coefficients = coefficients * self._multiplicities.to(coefficients).view(-1, 1, 1, 1)
            modes = self.modes[self.free_indices]
            if is_autograd_inactive() and (axes := find_axis_coordinates(target, modes)):
                values = synthesise_on_product(coefficients, modes, axes)
            else:
                values = synthesise_at(coefficients, modes, target.reshape(-1, self.points.dim))
        else:
            plan = self.get_plan(target, coefficients)
            rows = coefficients.reshape(2 * mode_count, -1)
            # No variable holds the amplitudes, so the transform can free them.
            values = plan.transform.synthesise(
                plan.synthesis_matrix.multiply(rows).view(plan.transform.amplitude_count, -1), points_first
            )
        return values.view(-1, part_count, batch_size, channel_count)

    def get_plan(self, points: Points, like: Tensor) -> Plan:
        """Return the tables for `points`, with the dtype and the device of `like`."""
        return self._get_cached_plan(points, like.dtype, like.device)

    def get_compiled_plan(self, points: Points) -> CompiledPlan | None:
        """Return the tables of the compiled kernels for `points`, or None if they have no such transform."""
        plans = self._compiled_plans
        if points not in plans:
            plan = call_untraced(build_compiled_plan, self._free_modes, self.method, points)
            plans = self._compiled_plans = dict([*plans.items(), (points, plan)][-_MAX_CACHED_PLANS:])
        return plans[points]

    @evaluate_at_compile_time
    def _validate_reconstruction(self, points: Points) -> None:
        if points not in self._validated_points:
            self._validate_dim(points.dim)
            if not self.allow_aliasing:
                call_untraced(validate_reconstruction, self.modes, points)
            self._validated_points.add(points)

    @evaluate_at_compile_time
    def _get_cached_plan(self, points: Points, dtype: torch.dtype, device: torch.device) -> Plan:
        key = (points, dtype, device)
        plan = self._plans.get(key)
        if plan is None:
            if not self._plans:
                weakref.finalize(self, free_idle_buffers)  # the idle buffers do not outlive the model
            plan = call_untraced(get_plan, self._free_modes, self.method, *key)
            self._plans = dict([*self._plans.items(), (key, plan)][-_MAX_CACHED_PLANS:])
        return plan

    def _validate_dim(self, dim: int) -> None:
        if dim != self.points.dim:
            raise ValueError(f"the points have dimension {dim}, but the modes have dimension {self.points.dim}")
