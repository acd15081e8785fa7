"""The tables that a `Spectrum` precomputes for its index set and for each set of points.

Small ones are shared between all spectra, because building them takes longer than several calls of a small layer. No
table is ever modified.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..kernels.method import Method
from ..kernels.sparse import SparseMatrix
from ..kernels.tables import convert_table
from .compiled_plan import CompiledPlan, collect_tables, select_fft_axes
from .index_sets import validate_modes
from .points import Points
from .transform import Terms, Transform, build_terms, create_transform, has_too_many_terms, list_bases

_MAX_SHARED_MODE_VALUES = 2**12
"""The limit on modes x dimension in a shared index set."""

_MAX_SHARED_TABLE_SIZE = 2**14
"""The limit on free modes x the sum of the sides of the points in a shared plan."""


class FreeModes:
    """The modes with an independent coefficient: all of `modes` for complex data, and one of each pair h, -h otherwise.

    Attributes:
        modes: the free modes, (free modes, d).
        indices: the row of each free mode in the index set.
        mirror_indices: for real data, the row of -h for each free mode h.
        multiplicities: the number of modes that each represents, 1 or 2.
        origin_index: the index of h = 0 among the free modes, or None if it is not a mode.
    """

    def __init__(self, modes: Tensor, complex_data: bool) -> None:
        mode_array = validate_modes(modes).numpy()
        self.complex_data = complex_data
        self.indices = self.mirror_indices = np.arange(len(mode_array))
        if not complex_data:
            order = np.lexsort(mode_array.T[::-1])
            if (mode_array[order] != -mode_array[order[::-1]]).any():
                raise ValueError("for real data, modes must contain -h for each h; otherwise pass complex_data=True")
            self.indices = order[len(order) // 2 :]
            self.mirror_indices = order[::-1][len(order) // 2 :]
        self.modes = mode_array[self.indices]
        self.multiplicities = 1.0 + (self.indices != self.mirror_indices)
        origin_indices = np.flatnonzero(~self.modes.any(axis=1)).tolist()
        self.origin_index: int | None = origin_indices[0] if origin_indices else None


class Plan(NamedTuple):
    """The precomputed tables for one set of points, dtype and device.

    Attributes:
        transform: the transform of each real part.
        analysis_matrix: the map from the amplitudes, (amplitudes x parts), to the coefficients, (free modes x 2).
        synthesis_matrix: the map in the opposite direction.
        parseval_weights: the factors, (free modes, 1, 1, 1), by which the adjoint of a synthesis differs from an
            analysis.
        constant_coefficients: the coefficients of the constant field 1, (free modes, 2, 1, 1).
    """

    transform: Transform
    analysis_matrix: SparseMatrix
    synthesis_matrix: SparseMatrix
    parseval_weights: Tensor
    constant_coefficients: Tensor


def get_free_modes(modes: Tensor, complex_data: bool) -> FreeModes:
    """Return the free modes of `modes`, int64 on the CPU. Raise ValueError unless they are a valid index set."""
    if not 0 < modes.numel() <= _MAX_SHARED_MODE_VALUES:
        return FreeModes(modes, complex_data)
    return _get_shared_free_modes(modes.numpy().tobytes(), modes.shape[1], bool(complex_data))


@lru_cache(maxsize=128)
def _get_shared_free_modes(mode_bytes: bytes, dim: int, complex_data: bool) -> FreeModes:
    return FreeModes(torch.from_numpy(np.frombuffer(mode_bytes, np.int64).reshape(-1, dim).copy()), complex_data)


def get_plan(free_modes: FreeModes, method: Method, points: Points, dtype: torch.dtype, device: torch.device) -> Plan:
    """Return a new plan, or a shared one. Call it through `call_untraced`."""
    is_shared = device.type == "cpu" and len(free_modes.modes) * sum(points.shape) <= _MAX_SHARED_TABLE_SIZE
    is_shared &= 2 * free_modes.modes.size <= _MAX_SHARED_MODE_VALUES
    return (get_shared_plan if is_shared else _build_plan)(free_modes, method, points, dtype, device)


def _build_plan(
    free_modes: FreeModes, method: Method, points: Points, dtype: torch.dtype, device: torch.device
) -> Plan:
    like = torch.empty(0, dtype=dtype, device=device)
    transform, *terms = create_transform(torch.from_numpy(free_modes.modes), points, method, like)
    constant_coefficients = np.zeros((len(free_modes.modes), 2, 1, 1))
    if free_modes.origin_index is not None:
        constant_coefficients[free_modes.origin_index, 0] = 1
    tables = _build_coefficient_tables(free_modes, points, transform.amplitude_count, terms, like)
    return Plan(transform, *tables, convert_table(constant_coefficients, like))


get_shared_plan = lru_cache(maxsize=512)(_build_plan)


def build_compiled_plan(free_modes: FreeModes, method: Method, points: Points) -> CompiledPlan | None:
    """Return the plan of the compiled kernels, or None if they have no such transform."""
    bases = list_bases(torch.from_numpy(free_modes.modes), points)
    fft_flags = select_fft_axes(bases, method, points.size)
    if fft_flags is None or (method != "matrix" and has_too_many_terms(bases, points)):
        return None
    like = torch.empty(0, dtype=torch.float32, device="cpu")
    amplitude_count = math.prod([basis.function_count for basis in bases])
    tables = _build_coefficient_tables(free_modes, points, amplitude_count, [build_terms(bases)] * 2, like)
    return CompiledPlan(
        tuple(basis.axis_sizes for basis in bases), fft_flags, collect_tables(bases, fft_flags, *tables)
    )


def _build_coefficient_tables(
    free_modes: FreeModes, points: Points, amplitude_count: int, terms: list[Terms], like: Tensor
) -> tuple[SparseMatrix, SparseMatrix, Tensor]:
    """Return the matrices and the Parseval weights of `Plan`, for the `terms` of the analysis and the synthesis."""
    analysis_terms, synthesis_terms = terms
    multiplicities = free_modes.multiplicities
    complex_data = free_modes.complex_data
    rows, columns, weights = _list_real_entries(analysis_terms, complex_data)
    shape = (2 * len(multiplicities), amplitude_count * (2 if complex_data else 1))
    analysis_matrix = SparseMatrix(rows, columns, weights / points.size, shape, like)
    if synthesis_terms is not analysis_terms:
        rows, columns, weights = _list_real_entries(synthesis_terms, complex_data)
    synthesis_matrix = SparseMatrix(columns, rows, weights * multiplicities[rows // 2], shape[::-1], like)
    parseval_weights = points.size * multiplicities.reshape(-1, 1, 1, 1)
    return analysis_matrix, synthesis_matrix, convert_table(parseval_weights, like)


def _list_real_entries(
    terms: Terms, complex_data: bool
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
    """Return the rows, columns and values of `terms` as a real matrix, (free modes x 2, amplitudes x parts).

    If the real and imaginary parts of a field have the coefficients u and v, that of the field is u + i v.
    """
    part_factors = np.array([1, 1j] if complex_data else [1])
    values = (terms.weights[:, None] * part_factors).view(np.float64).reshape(-1, len(part_factors), 2)
    term_indices, part_indices, is_imaginary = values.nonzero()
    rows = 2 * terms.mode_indices[term_indices] + is_imaginary
    columns = len(part_factors) * terms.amplitude_indices[term_indices] + part_indices
    return rows, columns, values[term_indices, part_indices, is_imaginary]
