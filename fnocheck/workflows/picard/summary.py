"""The terminal output of `fnocheck plan` and `fnocheck train picard`."""

import numpy as np
import plotille

from fnocheck.reports.console import print_line

from .options import format_lengths
from .results import DataFit, NonlinearityCurve, PicardResult, PlanResult

_REGIME_SYMBOLS = {
    "radius": "R",
    "bound": "M",
    "lipschitz": "L",
    "horizon": "T",
    "semigroup_norm": "C_S",
    "contraction": "delta",
}


def show_plan(plan: PlanResult) -> None:
    """Print the planned sizes, each with its error bound, and the bound on the risk."""
    print_line(f"R = {plan.radius:g}, M = {plan.bound:g}, L = {plan.lipschitz:g}, C_S = {plan.semigroup_norm:.4f}\n")
    errors = {name: f"error <= {value:.2g}" for name, value in plan.errors.items()}
    for name, value, note in (
        ("horizon T", f"{plan.horizon:g}", f"delta = {plan.contraction:.3f}"),
        ("depth", plan.depth, f"{errors['truncation']}; Corollary 5.3 requires {plan.corollary_depth}"),
        ("cutoff N", plan.cutoff, f"{errors['cutoff']}; {plan.taper}, on {plan.points} points per axis"),
        ("width", plan.pieces, errors["network"]),
        ("sensors", plan.sensors, f"{errors['sensors']}; Corollary 5.3 requires {plan.corollary_sensors}"),
    ):
        print_line(f"{name:10} {value:>9}   {note}")
    risk_bound = sum(plan.risk_terms.values())
    print_line(
        f"\nIf rho interpolates F, the error of one block is at most {sum(plan.errors.values()):.2g}, for a target of "
        f"{plan.target:g}.\nThe O(h^2) error of the time step is not included."
    )
    print_line(f"For a learned rho and n = {plan.samples}, Theorem 7.4 bounds the risk by {risk_bound:.3g}.")
    print_line(
        f"Its statistical terms are not sharp: they reach the squared target at n = {plan.samples_for_target:.1e}."
    )


def show_results(result: PicardResult) -> None:
    """Print the regime, the risks and any warnings about a trained model."""
    low, high = result.nonlinearity.visited
    risk_bound = sum(result.risk_terms.values())
    print_line("\n", ", ".join(f"{_REGIME_SYMBOLS[name]} = {value:.4g}" for name, value in result.regime.items()))
    print_line(
        f"Learned rho on [{low:.3g}, {high:.3g}] from {result.training_samples} samples; "
        "the data do not determine it outside that range."
    )
    _show_nonlinearity(result.nonlinearity)
    if result.fit:
        _show_fit(result, result.fit)
    print_line(
        f"Test risk {result.test_risk:.3g} on {result.test_samples} samples, "
        f"against {result.baseline_risk:.3g} for F = 0"
    )
    print_line(f"Improvement: {result.improvement:.3g} times. Theorem 7.4 bounds the risk by {risk_bound:.3g}.")
    print_line("  With probability 0.95, if F is in this regime and rho best fits independent training samples.")
    if result.held_out_risk:
        print_line(str(result.held_out_risk))
    if result.saturated:
        print_line("A slope of rho is at the limit L. If F is steeper, pass a larger --lipschitz and no --horizon.")
    if result.rollout.clipped:
        print_line("The rollout left the ball of radius R and was clipped.")


def _show_nonlinearity(curve: NonlinearityCurve) -> None:
    u = np.linspace(*curve.visited, 257)
    values = np.interp(u, curve.u, curve.learned)
    plot = plotille.plot(u.tolist(), values.tolist(), 60, 9, "u", "F", x_min=u[0], x_max=u[-1], origin=False)
    for line in plot.splitlines():
        print_line(line)
    if curve.polynomial:
        print_line(f"F(u) = {curve.polynomial.expression}, to within {curve.polynomial.max_deviation:.2g} of rho.")
    else:
        print_line("No short polynomial fits rho.")


def _show_fit(result: PicardResult, fit: DataFit) -> None:
    print_line(f"The standard error of F on that range is {fit.nonlinearity_error:.2g}.")
    domain = f"a domain of size {format_lengths(result.lengths)}"
    if result.diffusion is not None and fit.diffusion_error is not None:
        error = result.diffusion * fit.diffusion_error
        print_line(f"Learned diffusion {result.diffusion:.4g}, with a standard error of {error:.2g}, on {domain}.")
    elif result.diffusion is not None:
        print_line(f"Fixed diffusion {result.diffusion:.4g}, on {domain}.")
    for note in fit.notes:
        print_line(note)
