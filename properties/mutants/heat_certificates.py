"""Faults injected into the certificate of the heat equation."""

from .source_mutant import SourceMutant

_REFINEMENT = "certificates/heat.py"
_SERIES = "certificates/series.py"
_SOLVER = "certificates/heat_solver.py"
_SOLVES = "certificates/heat_solves.py"
_VALIDATION = "certificates/heat_validation.py"

_RESIDUAL = "compute_magnitudes(series.add_series(forcing, linear_part, -1)).sum(0)"
_ACCEPTED = "                    continue\n"
_ADVANCED = "state = heat_validation.advance_state(slab, bound)\n"
_GRADED = "self.step = min(self.step, 2 * self.order / max(max_eigenvalue, 1e-300))\n"
_SLOPES = "_bound_slopes(approximation, lower - margins, upper + margins)"
_LIPSCHITZ = "lipschitz = torch.maximum(-min_slopes, max_slopes)"
_INTERPOLANT = "polynomials.interpolate_values(values)"
_ROUNDOFF = "from .polynomials import UNIT_ROUNDOFF, compute_magnitudes"

_FAULTS = (
    # The bound is too small
    (
        "residual_at_node",
        "the residual is measured at a collocation node, not over the slab",
        _VALIDATION,
        _RESIDUAL,
        "compute_magnitudes(series.add_series(forcing, linear_part, -1).sum(0))",
    ),
    (
        "forcing_cut_off",
        "F(v) is cut off to the modes of v, as in the model",
        _VALIDATION,
        _RESIDUAL,
        _RESIDUAL.replace("forcing", "series.resize_series(forcing, len(forcing), [1] * (v.ndim - 2))"),
    ),
    (
        "jump_dropped",
        "a jump of v adds no error",
        _VALIDATION,
        "_sum_bands(equation, jump,",
        "_sum_bands(equation, 0 * jump,",
    ),
    ("remainder_dropped", "F - P is omitted", _VALIDATION, "remainder + omitted", "omitted"),
    ("truncation_dropped", "the truncation of a product is omitted", _SERIES, "remainders += omitted", "pass"),
    ("aliasing_dropped", "the aliasing of a product is omitted", _SERIES, "remainders += aliasing", "pass"),
    (
        "coupling_dropped",
        "a damped mode does not reach the others through F",
        _VALIDATION,
        "direct += self.lipschitz * (self.damped * overlaps).sum(-1)",
        "pass",
    ),
    ("no_growth", "errors never grow", _VALIDATION, _LIPSCHITZ, f"{_LIPSCHITZ}; max_slopes = max_slopes.clamp(max=0)"),
    (
        "slope_without_margin",
        "F' is bounded on the range of v, which u may leave",
        _VALIDATION,
        _SLOPES,
        "_bound_slopes(approximation, lower, upper)",
    ),
    ("margin_unchecked", "a bound may exceed its margin", _VALIDATION, "= peaks < margins", "= peaks > -1"),
    (
        "nyquist_dropped",
        "the initial datum loses its Nyquist mode",
        _VALIDATION,
        _INTERPOLANT,
        f"polynomials.resize_degrees({_INTERPOLANT}, [(size - 1) // 2 for size in values.shape[1:]])",
    ),
    (
        "restarted",
        "v restarts from the latest prediction",
        _SOLVES,
        _ADVANCED,
        f"{_ADVANCED}"
        "                if elapsed_times[1] <= slab.end:\n"
        "                    latest_index = bisect.bisect_right(elapsed_times, slab.end) - 1\n"
        "                    state = ErrorState.from_values(u[rows, latest_index])\n"
        "                    solver.state = state.polynomial\n",
    ),
    ("initial_time_ignored", "the first state is at t = 0", _SOLVES, "time - times[0] for", "abs(time) for"),
    (
        "rounding_dropped",
        "the float64 bound has no allowance for rounding",
        _VALIDATION,
        _ROUNDOFF,
        f"{_ROUNDOFF}\nUNIT_ROUNDOFF = 0.0",
    ),
    (
        "sign_lost",
        "the lower bound adds the distance from v to u",
        _REFINEMENT,
        "lower - uncertainties,",
        "lower + uncertainties,",
    ),
    (
        "singularity_unnamed",
        "a failure has no reason",
        _REFINEMENT,
        "self.failure = solve.failures.get(row)",
        "self.failure = None",
    ),
    # The bound is valid, but wide
    (
        "linear_in_time",
        "v is linear between its times, so its residual measures that interpolation",
        _SOLVES,
        _ACCEPTED,
        f"{_ACCEPTED}"
        "                line = torch.stack([slab.series[0::2].sum(0), slab.series[1::2].sum(0)])\n"
        "                slab = Slab(slab.start, slab.end, line, slab.budgets)\n"
        "                bound, is_valid, _ = heat_validation.validate_slab(equation, state, slab)\n",
    ),
    (
        "ungraded_slabs",
        "the first slab is a quarter of the horizon, and no slab is shortened for an initial layer",
        _SOLVER,
        _GRADED,
        "self.step = self.horizon / 4\n        self._measure = lambda modes: 0 * modes.flatten(1)[:, 0]\n",
    ),
    (
        "absolute_slope",
        "errors grow at the rate max |F'|, not max F'",
        _VALIDATION,
        _LIPSCHITZ,
        f"max_slopes = {_LIPSCHITZ}",
    ),
    (
        "global_slope",
        "errors grow at the rate F'(0) even where u is far from 0",
        _VALIDATION,
        _LIPSCHITZ,
        f"{_LIPSCHITZ}; max_slopes = max_slopes.clamp(min=1)",
    ),
    ("unrefined", "there is only one solve", _REFINEMENT, "solve_count < MAX_SOLVE_COUNT", "solve_count < 1"),
)

MUTANTS = tuple(SourceMutant(f"certificate.heat_{name}", *rest) for name, *rest in _FAULTS)
