"""An elliptic problem whose solution has infinitely many modes and a closed form, in mpmath.

With z = exp(2 pi i x), the coefficient is a = (1 - rho z)(1 - sigma / z) and the load is f = c z + d / z. Then
u' = (C - F) / a, where F' = f and the constant C gives u' the mean 0. The coefficients of 1 / a are geometric.
"""

from ..balls import Real, get_context

PRECISION_BITS = 160


def solve_geometric_problem(rho: complex, sigma: complex, load: tuple[complex, complex], degree: int) -> list[Real]:
    """Return the centred coefficients of u up to `degree`, for (c, d) = `load`."""
    mp = get_context(PRECISION_BITS)
    right_ratio = mp.mpc(rho)
    left_ratio = mp.mpc(sigma)

    def compute_reciprocal(k: int) -> Real:
        return (right_ratio**k if k >= 0 else left_ratio**-k) / (1 - right_ratio * left_ratio)

    def compute_product(k: int) -> Real:
        """Return coefficient k of F / a."""
        return (load[0] * compute_reciprocal(k - 1) - load[1] * compute_reciprocal(k + 1)) / (2j * mp.pi)

    constant = compute_product(0) / compute_reciprocal(0)
    return [
        (constant * compute_reciprocal(k) - compute_product(k)) / (2j * mp.pi * k) if k else mp.mpc(0)
        for k in range(-degree, degree + 1)
    ]
