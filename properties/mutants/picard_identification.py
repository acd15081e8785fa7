"""Faults injected into the identification of an equation, and into the splitting of trajectories into samples."""

from .source_mutant import SourceMutant

_FAULTS = (
    (
        "diffusion_of_unknown_axis",
        "the diffusion is read from an axis whose length is unknown",
        "picard/identification/fitting.py",
        "diffusion or equation.rates[int(is_known.long().argmax())]",
        "diffusion or equation.rates[0]",
    ),
    (
        "spline_term_halved",
        "the spline's quadratic term is halved",
        "picard/identification/splines.py",
        "offset * (quadratic + ",
        "offset * (quadratic / 2 + ",
    ),
    (
        "window_times_stretched",
        "a window's times are 1% too long",
        "picard/identification/windows.py",
        "t[time_indices] - t[starts, None]",
        "1.01 * (t[time_indices] - t[starts, None])",
    ),
    (
        "standard_error_small",
        "the jackknife standard errors are 100 times too small",
        "picard/identification/gauss_newton.py",
        "math.sqrt(1 - 1 / len(grams))",
        "0.01",
    ),
    (
        "fit_points_halved",
        "the fit observes each query at half its coordinates",
        "picard/identification/shooting.py",
        "self.basis.evaluate_functions(windows.x)",
        "self.basis.evaluate_functions(windows.x / 2)",
    ),
    (
        "plateaus_half_shrunk",
        "the denoising moves each value half of the way to its posterior mean",
        "picard/identification/windows.py",
        "2 * shifts",
        "shifts",
    ),
    (
        "differences_never_fitted",
        "data from central differences are fitted with the exact Laplacian",
        "picard/identification/fitting.py",
        "has_differences=True",
        "has_differences=False",
    ),
    (
        "advection_misnamed",
        "the rejection names the wrong term",
        "picard/identification/misfit.py",
        "[first, u * first,",
        "[u * first, first,",
    ),
    (
        "sample_times_unrounded",
        "a time that exceeds T by its rounding error starts another window",
        "picard/snapshots.py",
        "horizon * (1 + _TIME_TOLERANCE)",
        "horizon",
    ),
    (
        "spline_slope_unscaled",
        "the spline's slopes are per interval, not per unit of u",
        "picard/identification/splines.py",
        " / self._width\n\n    def compute_design",
        "\n\n    def compute_design",
    ),
    (
        "jackknife_factor_missing",
        "the jackknife deviations omit the factor √(1 − 1/folds)",
        "picard/identification/gauss_newton.py",
        "math.sqrt(1 - 1 / len(grams))",
        "1",
    ),
    (
        "line_search_doubles",
        "the line search doubles a step that does not reduce the loss",
        "picard/identification/gauss_newton.py",
        "step.update / 2**halving",
        "step.update * 2**halving",
    ),
    (
        "tangent_ignores_slope",
        "the tangent equation omits F'(u) w",
        "picard/identification/shooting.py",
        "forcing.addcmul_(slopes[:, index],",
        "forcing.addcmul_(0 * slopes[:, index],",
    ),
    (
        "shooting_steps_halved",
        "the number of time steps for a stiff reaction is halved",
        "picard/identification/shooting.py",
        "2 * equation.reaction.max_slope",
        "equation.reaction.max_slope",
    ),
    (
        "gradient_term_linear",
        "the candidate term u_x^2 is u_x",
        "picard/identification/misfit.py",
        "square = first.square()",
        "square = first",
    ),
    (
        "last_window_dropped",
        "the last window of a trajectory may be dropped",
        "picard/identification/windows.py",
        "is_used[-1] = True",
        "is_used[0] = True",
    ),
    (
        "minima_not_selected",
        "the windows with the smallest values are not selected",
        "picard/identification/windows.py",
        "for sign in (1, -1)",
        "for sign in (1,)",
    ),
    (
        "tweedie_shift_halved",
        "the shift of Tweedie's formula is halved",
        "picard/identification/windows.py",
        "values + 2 * shifts[indices]",
        "values + shifts[indices]",
    ),
)

MUTANTS = tuple(SourceMutant(f"picard.{name}", *rest) for name, *rest in _FAULTS)
