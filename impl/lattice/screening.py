"""Selects the components of one rule with product weights in float64, most of them from lower bounds on the scores.

Let p be the product of 1 + gamma_j K(k z_j / n) over the chosen components. The score of a candidate z is the mean of
p(k) K(k z / n). Only a candidate whose lower bound is below the best score needs its own score. There are two sources
of bounds:

- The kernel K has no negative Fourier coefficient, so the mean of any product of kernels over a lattice is at least 0.
  A new component z_j therefore raises each score by at least gamma_j times the mean of K(k z_j / n) K(k z / n), which
  is a cyclic shift of one precomputed array. With decaying weights, these bounds leave few candidates.
- FFTs in float32 estimate all scores in about half of the time of float64. The bounds are the estimates minus their
  largest rounding error.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .component_sums import ProductSums
from .correlation import Correlation, Numbers, create_correlation, uses_matrix_products
from .orbits import TIE_TOLERANCE, Orbits, add_scaled, compute_dot

type Selection = tuple[int, float, float]
"""The index of the best candidate, its score, and the least score, which is smaller only in a tie."""

ESTIMATE_ERROR = 2**-20
"""A bound on the error of a float32 correlation over the product of the norms of its arguments: 16 roundings."""

_MAX_RELATIVE_ERROR = 2**-5
"""Estimates are tried only if their error is below this fraction of the previous component's score."""

_MIN_ESTIMATED_LENGTH = 8000
"""On a shorter orbit, float32 saves less time than the exact scores of the best candidates take."""


class Screen:
    """Selects the components in turn for `sums`, which the caller updates.

    Each component that the propagated bounds do not find is a failure. From 4 failures in a row on, they are tried only
    after 4, 8, 16, ... Weights that do not decay then cost almost no more than the FFTs alone.
    """

    def __init__(self, orbits: Orbits, sums: ProductSums) -> None:
        self._orbits = orbits
        self._sums = sums
        self._size = orbits.moduli[-1]
        candidate_count = len(orbits.candidates)
        self._max_rival_count = 3 * candidate_count.bit_length()  # their scores cost about as much as two FFTs
        self._failure_count = 0
        self._previous_score = 0.0
        self._estimate_error = 0.0
        self._bounds: NDArray[np.float64] | None = None
        self._has_one_orbit = len(sums.moving_parts) == 1
        self._can_estimate = self._has_one_orbit and candidate_count >= _MIN_ESTIMATED_LENGTH
        self._is_screened = not self._has_one_orbit or not uses_matrix_products(candidate_count)
        if self._is_screened:
            self._tiled_autocorrelation = np.tile(orbits.compute_means(orbits.kernel, self._size)[0], 2)

    def select_component(self, component: int, values: Numbers, weight: float, noise: float) -> Selection:
        """Select the component with this index. The scores of `values`, the products, have the error `noise`."""
        if component == 0:  # all candidates tie
            score = self._sums.compute_score(0)
            selection = (0, score, score)
            self._bounds = np.full(len(self._orbits.candidates), score) if self._is_screened else None
        elif self._bounds is not None and (result := self._search_by_bounds(self._bounds, 0, noise)):
            selection = result
            self._failure_count = 0
        else:
            self._bounds = None
            self._failure_count += 1
            keeps_bounds = self._is_screened and (self._failure_count < 4 or self._failure_count.bit_count() == 1)
            # Bounds from estimates are lower, and would fail sooner if they were propagated.
            result = self._search_by_estimates(noise) if self._can_estimate and not keeps_bounds else None
            selection = result or self._search_all(values, noise, keeps_bounds)
        index, self._previous_score, _ = selection
        if self._bounds is not None:
            start = len(self._bounds) - index
            add_scaled(self._bounds, self._tiled_autocorrelation[start:], weight)
        return selection

    def _search_all(self, values: Numbers, noise: float, keeps_bounds: bool) -> Selection:
        """Select from the scores of all candidates."""
        if self._has_one_orbit:
            orbit, products = self._sums.moving_parts[0]
            sums = orbit.correlate(products)
            scale = 1 / self._size
            offset = self._sums.fixed_score
        else:
            sums = self._orbits.compute_means(values, self._size)[0]
            scale = 1.0
            offset = 0.0
        index, min_sum = self._orbits.select_candidate(sums, (TIE_TOLERANCE / 2 * offset + noise) / scale)
        self._bounds = sums * scale + offset if keeps_bounds else None
        return index, sums.item(index) * scale + offset, min_sum * scale + offset

    def _search_by_estimates(self, noise: float) -> Selection | None:
        """Return `_search_by_bounds` for the float32 estimates, or None if they are too inaccurate."""
        max_error = _MAX_RELATIVE_ERROR * self._previous_score
        if not self._estimate_error < max_error:  # the error grows with the components
            return None
        orbit, products = self._sums.moving_parts[0]
        deviations = (products - 1).astype(np.float32)  # the error is proportional to their norm
        scale = orbit.multiplicity / self._size
        kernel_norm, kernel_sum = self._kernel_moments
        error = ESTIMATE_ERROR * scale * kernel_norm * math.sqrt(compute_dot(deviations, deviations))
        self._estimate_error = error
        if not error < max_error:
            return None
        offset = scale * kernel_sum + self._sums.fixed_score - error
        return self._search_by_bounds(self._correlate_in_float32(deviations), offset, noise)

    @cached_property
    def _kernel_moments(self) -> tuple[float, float]:
        """The norm and the sum of the kernel on the orbit."""
        kernel = self._orbits.orbits[-1].shift_kernel(0)
        return math.sqrt(compute_dot(kernel, kernel)), float(kernel.sum())

    @cached_property
    def _correlate_in_float32(self) -> Correlation:
        """The correlation that gives the orbit's part of the scores."""
        orbit = self._orbits.orbits[-1]
        return create_correlation((orbit.tiled_kernel * (orbit.multiplicity / self._size)).astype(np.float32))

    def _search_by_bounds(self, bounds: Numbers, offset: float, noise: float) -> Selection | None:
        """Return the result of `_search_all`, or None if two candidates may tie or too many remain.

        The lower bounds are `bounds` + `offset`. Those of the candidates that are evaluated become exact.
        """
        compute_score = self._sums.compute_score
        best_index = first_index = int(bounds.argmin())
        best_score = compute_score(first_index)
        bounds[first_index] = math.inf
        margin = 2 * TIE_TOLERANCE * best_score + 4 * noise  # twice that of `select_candidate`
        rivals = (bounds <= best_score + margin - offset).nonzero()[0]
        bounds[first_index] = best_score - offset
        if len(rivals) >= self._max_rival_count or not math.isfinite(margin):
            return None
        second_score = math.inf
        for bound, index in sorted(zip(bounds[rivals].tolist(), rivals.tolist(), strict=True)):
            if bound + offset > best_score + margin:
                break
            score = compute_score(index)
            bounds[index] = score - offset
            if score < best_score:
                second_score = best_score
                best_score = score
                best_index = index
            elif score < second_score:
                second_score = score
        if second_score <= best_score + margin:
            return None
        return best_index, best_score, best_score
