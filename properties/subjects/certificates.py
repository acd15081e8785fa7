"""The elliptic certificate, the extrema of trigonometric polynomials and the risk bounds, as a subject."""

from typing import TYPE_CHECKING

from ..engine.measurements import Array
from .base import TorchSubject
from .input_writes import detect_input_writes

if TYPE_CHECKING:
    from fnocheck.impl.certificates.elliptic import SampleBounds
    from fnocheck.impl.certificates.risk import RiskBounds


@detect_input_writes
class CertificateSubject(TorchSubject):
    def bound_elliptic_errors(self, a: Array, f: Array, u: Array, norm: str) -> list["SampleBounds"]:
        """Return the certificate of each prediction. The arguments are values, (samples, *grid)."""
        fields = map(self._to_tensor, (a, f, u))
        return list(self.library.certificates.elliptic.bound_elliptic_errors(*fields, norm))

    def bound_by_residual(self, a: Array, f: Array, v: Array, norm: str) -> float:
        """Return the bound on u - v from the residual of v. `a` and `f` are values, and `v` centred coefficients."""
        certificates = self.library.certificates
        residuals = certificates.elliptic_residuals
        a_values, f_values, coefficients = (self._to_tensor(array[None]) for array in (a, f, v))
        a_coefficients, f_coefficients = map(certificates.polynomials.interpolate_values, (a_values, f_values))
        alpha = certificates.elliptic.bound_real_parts(a_values, a_coefficients)[0]
        problem = residuals.EllipticProblem(a_coefficients, f_coefficients, alpha)
        residual = residuals.compute_residual(problem, coefficients, 1e-12 * alpha)
        return float(residuals.bound_solution_error(problem, coefficients, residual, norm)[0])

    def bound_extremum(self, values: Array, is_sup_norm: bool, tolerance: float) -> tuple[float, float]:
        """Return lower and upper bounds on sup |f| or on min Re f, for the interpolant f of `values`."""
        certificates = self.library.certificates
        bound = certificates.extrema.bound_sup_norms if is_sup_norm else certificates.extrema.bound_minima
        lower, upper = bound(certificates.polynomials.interpolate_values(self._to_tensor(values[None])), tolerance)
        return float(lower), float(upper)

    def bound_risk(self, losses: Array, quantile: float, failure_probability: float) -> "RiskBounds":
        """Return the bounds for `losses`, (samples, queries), with the threshold that they choose."""
        bounds: RiskBounds = self.library.certificates.risk.bound_risk(losses, quantile, failure_probability)
        return bounds

    def find_dependence(self, inputs: Array, used_inputs: Array, targets: Array) -> str | None:
        """Return why the samples cannot certify a model that was trained on `used_inputs`, or None."""
        reason: str | None = self.library.certificates.independence.find_dependence(inputs, [used_inputs], targets)
        return reason
