"""The sums, at each point of a rule, over the subsets of the chosen components of weight x the product of kernels.

The increment of the squared error for a candidate z is a weight times its score: the mean of values(k) K(k z / n).
"""

import numpy as np

from .correlation import Numbers
from .orbits import Orbits, add_scaled, compute_dot
from .weights import Weights


class ProductSums:
    """The sums for product weights. Small rules are bound by the number of NumPy calls, so each method makes few.

    Attributes:
        products: the product of 1 + gamma_j K(k z_j / n) over the chosen components, on the concatenated orbits.
        moving_parts: each orbit on which the candidates differ, with its view of `products`.
        fixed_score: the part of every score that the other orbits contribute.
    """

    def __init__(self, orbits: Orbits, weights: Weights, kernel_scale: int) -> None:
        self._weights = (orbits.convert_numbers(weights.factors)[:, 0] * kernel_scale).tolist()
        self._size = orbits.moduli[-1]
        self.products = np.full(len(orbits.kernel), orbits.convert_numbers([1]))
        fixed_orbits = [orbit for orbit in orbits.orbits[:-1] if orbit.length == 1]
        self.moving_parts = [(orbit, self.products[orbit.indices]) for orbit in orbits.orbits[len(fixed_orbits) :]]
        self._fixed_points = [
            (orbit.indices.start, orbit.tiled_kernel.item(0), orbit.multiplicity) for orbit in fixed_orbits
        ]
        self._update_fixed_points(0)

    def compute_values(self, component: int) -> tuple[Numbers, float]:
        """Return the values and the weight of the component with this index."""
        return self.products, float(self._weights[component])

    def append_component(self, component: int, index: int) -> None:
        """Include the component `component`, which is the candidate `index`."""
        weight = self._weights[component]
        for orbit, products in self.moving_parts:
            add_scaled(products, products * orbit.shift_kernel(index), weight)
        self._update_fixed_points(weight)

    def compute_score(self, index: int) -> float:
        """Return the score of the candidate `index`, for sums in float64."""
        total = 0.0
        for orbit, products in self.moving_parts:
            total += orbit.multiplicity * compute_dot(products, orbit.shift_kernel(index))
        return total / self._size + self.fixed_score

    def _update_fixed_points(self, weight: float) -> None:
        """Multiply `products` by 1 + `weight` K on the orbits of length 1, and update `fixed_score`."""
        total = 0.0
        for index, kernel, multiplicity in self._fixed_points:
            product = self.products.item(index)
            product += weight * product * kernel
            self.products[index] = product
            total += multiplicity * product * kernel
        self.fixed_score = total / self._size


class OrderSums:
    """The sums for weights with `ratios`. Row l has the terms whose multi-index m of `Weights` has |m| = l."""

    def __init__(self, orbits: Orbits, weights: Weights, kernel_scale: int) -> None:
        self._orbits = orbits
        self._factors = orbits.convert_numbers(weights.factors) * kernel_scale
        self._ratios = orbits.convert_numbers(weights.ratios)[:, None]
        self._sums = self._create_zeros(1 + len(self._ratios))
        self._sums[0] = self._sums[0] + 1

    def compute_values(self, component: int) -> tuple[Numbers, float]:
        """Return the values of the component with this index, and 1, because they include its weights."""
        factors = self._factors[component]
        order_count = component * len(factors) + 1
        # Row l - 1 of the terms is the factor of the component's kernel in row l of the sums.
        self._terms = self._create_zeros(order_count + len(factors) - 1)
        scaled_sums = self._sums[:order_count]
        for offset, factor in enumerate(factors):
            scaled_sums = scaled_sums * self._ratios[offset : offset + order_count]
            self._terms[offset : offset + order_count] += scaled_sums * factor
        return self._terms.sum(axis=0), 1

    def append_component(self, component: int, index: int) -> None:
        """Include the component of the last `compute_values`, which is the candidate `index`."""
        self._orbits.multiply_by_kernel(self._terms, index)
        self._sums[1 : 1 + len(self._terms)] += self._terms
        del self._terms

    def _create_zeros(self, row_count: int) -> Numbers:
        return np.full((row_count, len(self._orbits.kernel)), self._orbits.convert_numbers([0]))
