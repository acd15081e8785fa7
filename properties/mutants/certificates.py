"""Faults injected into the elliptic certificate, the extrema and the risk bounds."""

from .source_mutant import SourceMutant

_ELLIPTIC = "certificates/elliptic.py"
_RESIDUALS = "certificates/elliptic_residuals.py"
_REFINEMENT = "certificates/elliptic_refinement.py"
_EXTREMA = "certificates/extrema.py"
_RISK = "certificates/risk.py"
_INDEPENDENCE = "certificates/independence.py"

_RESIDUAL = "polynomials.subtract_polynomials(problem.f, divergence)"

_FAULTS = (
    # The elliptic certificate
    (
        "galerkin_residual",
        "the residual omits the modes outside the solver's box",
        _RESIDUALS,
        _RESIDUAL,
        f"polynomials.resize_degrees({_RESIDUAL}, v_degrees)",
    ),
    (
        "load_tail_dropped",
        "the residual omits the modes of f beyond those of a ∇v",
        _RESIDUALS,
        _RESIDUAL,
        "polynomials.resize_degrees(problem.f, degrees) - divergence",
    ),
    (
        "modulus_weight",
        "alpha is the minimum of |a| instead of Re a",
        _ELLIPTIC,
        "lower, upper = extrema.bound_minima(coefficients, tolerance=0.25)",
        "lower = upper = values.abs().flatten(1).amin(1)",
    ),
    (
        "alpha_at_nodes",
        "Re a > 0 is checked only at the nodes",
        _ELLIPTIC,
        "lower, upper = extrema.bound_minima(coefficients, tolerance=0.25)",
        "lower = upper = values.real.flatten(1).amin(1)",
    ),
    (
        "poincare_constant",
        "the Poincaré constant is halved",
        _RESIDUALS,
        "errors = gradient_errors / (2 * math.pi)\n    else",
        "errors = gradient_errors / (4 * math.pi)\n    else",
    ),
    (
        "sup_from_l2",
        "the L² bound is used for the sup norm, divided by 2",
        _RESIDUALS,
        "= _bound_sup_errors(problem, v, residual, gradient_errors)",
        "= gradient_errors / (4 * math.pi)",
    ),
    (
        "rounding_omitted",
        "the float64 certificate omits rounding",
        _RESIDUALS,
        "return 8 * polynomials.UNIT_ROUNDOFF",
        "return 0 * polynomials.UNIT_ROUNDOFF",
    ),
    (
        "sup_at_nodes",
        "the sup norm is that of the values on a grid, not of the polynomial",
        _ELLIPTIC,
        'if norm == "sup":',
        "if False:",
    ),
    (
        "nyquist_doubled",
        "the Nyquist coefficient is not split",
        "certificates/polynomials.py",
        "values.shape[axis] % 2 == 0",
        "False",
    ),
    (
        "relative_to_prediction",
        "the relative bound divides by the norm of the prediction",
        _ELLIPTIC,
        "state.scales.flatten() * elliptic_refinement.compute_distances(state.v, norm) - radii",
        "elliptic_refinement.compute_distances(state.predictions, norm)",
    ),
    (
        "prediction_mean_dropped",
        "the prediction's mean is not counted",
        _ELLIPTIC,
        "(u * (u_scales / common_scales))[indices]",
        "((u - u.flatten(1).mean(1).view_as(u_scales)) * (u_scales / common_scales))[indices]",
    ),
    (
        "load_mean_accepted",
        "f may have any mean",
        _ELLIPTIC,
        "means.abs() > _compute_mean_tolerances(f)",
        "means.abs() > math.inf",
    ),
    (
        "single_precision_rejected",
        "a mean of f from float32 rounding is rejected",
        _ELLIPTIC,
        "torch.float32: 2.0**-18",
        "torch.float32: 2.0**-33",
    ),
    (
        "component_unpacked",
        "the gradient of a real function loses its second component",
        "certificates/elliptic_solver.py",
        "symbols[0] + 1j * symbols[1]",
        "symbols[0] + 0j * symbols[1]",
    ),
    (
        "single_round",
        "the approximate solution is never refined",
        _REFINEMENT,
        "MAX_ROUND_COUNT = 40",
        "MAX_ROUND_COUNT = 1",
    ),
    (
        "coarse_margin",
        "the extrema keep the margin of the first grid",
        _EXTREMA,
        "self.remaining_point_count < 0",
        "True",
    ),
    (
        "margin_omitted",
        "an extremum is taken to be at a node of the grid",
        _EXTREMA,
        "return torch.stack(margins)",
        "return 0 * torch.stack(margins)",
    ),
    # The risk
    (
        "conformal_rank",
        "the quantile bound holds only on average over the samples",
        _RISK,
        "tail_probabilities <= failure_probability",
        "np.arange(1, len(losses) + 1) >= (len(losses) + 1) * quantile",
    ),
    (
        "exceedance_observed",
        "the observed exceedance is reported, so the clipped mean appears to be the risk",
        _RISK,
        "bound_probability(exceedance_count, len(held_out_losses), failure_probability)",
        "exceedance_count / len(held_out_losses)",
    ),
    (
        "sample_mean",
        "the sample mean is reported as a bound",
        _RISK,
        "bound_unit_mean(clipped_losses, failure_probability)",
        "float(clipped_losses.mean())",
    ),
    (
        "queries_as_samples",
        "the queries of one trajectory count as independent samples",
        _RISK,
        "losses.reshape(len(losses), -1).mean(axis=1)",
        "losses.ravel()",
    ),
    (
        "calibration_reused",
        "the samples that chose the threshold also certify it",
        _RISK,
        "sample_losses[calibration_count:]",
        "sample_losses",
    ),
    (
        "lattice_accepted",
        "lattice points count as independent",
        _INDEPENDENCE,
        "if _is_equispaced(inputs):",
        "if False:",
    ),
    (
        "training_data_accepted",
        "training samples may certify the model",
        _INDEPENDENCE,
        "for array in used_inputs for",
        "for array in () for",
    ),
    (
        "windows_accepted",
        "chained windows of one trajectory count as independent",
        _INDEPENDENCE,
        "[] if targets is None else targets",
        "[]",
    ),
    (
        "correlation_accepted",
        "correlated consecutive samples count as independent",
        _INDEPENDENCE,
        "return find_serial_dependence(inputs)",
        "return None",
    ),
)

MUTANTS = tuple(SourceMutant(f"certificate.{name}", *rest) for name, *rest in _FAULTS)
