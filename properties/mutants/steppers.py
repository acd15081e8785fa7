"""Faults injected into a correct time stepper, and other correct schemes as controls."""

from .subject_mutant import SubjectMutant, create_mutants

_RULE = "staticmethod(step_etd2)\n    time_order = 2"
_SYMBOL = "np.square(wavenumbers).sum(axis=0)"
_SOLVER_FORCING = "F(u) - slope * u"
_TAPER = "1 - np.abs(wavenumbers) / (cutoff + 1)"
_INITIAL_ITERATES = "[mask * _transform(u0, u0.ndim)] * depth"
_PICARD_FORCING = "mask * _transform(F(_invert_transform(previous_iterates, u0.ndim)), u0.ndim)"


def _format_rule(function: str, order: int) -> str:
    """Return the source that replaces `_RULE` to select the rule `function` and declare `order`."""
    return f"staticmethod({function})\n    time_order = {order}"


MUTANTS = (
    *create_mutants(
        "stepper",
        "marching",
        (
            "phi_cancels",
            "the function φ₁ has catastrophic cancellation near a zero symbol",
            "np.where(is_small, 1 - z / 2 + z * z / 6, -np.expm1(-safe_z) / safe_z)",
            "np.where(z == 0, 1, (1 - np.exp(-z)) / (z + (z == 0)))",
            "nonlinear",
        ),
        (
            "order_short",
            "the corrector has half its weight, so the order is 1",
            "predictor + h * phi2",
            "predictor + h / 2 * phi2",
            "time_order",
        ),
        (
            "stage_reused",
            "Kutta's rule of order 3 declares order 4",
            _RULE,
            _format_rule(
                "lambda c, rates, forcing, h: c + h / 6 * ((k := forcing(c) - rates * c) + 4 * (m := forcing(y := "
                "c + h / 2 * k) - rates * y) + forcing(w := c + h * (2 * m - k)) - rates * w)",
                4,
            ),
            "time_order",
        ),
        (
            "stops_early",
            "the step length is T/(steps + 1), so the solver stops before T",
            "in range(steps):\n            states.append(self.rule(states[-1], rates, forcing, T / steps))",
            "in range(steps):\n            states.append(self.rule(states[-1], rates, forcing, T / (steps + 1)))",
            "end_time time_order",
        ),
        (
            "clock_drifts",
            "the loop runs while t < T, so rounding adds a step",
            "for _ in range(steps):",
            "for _ in range(steps + int(np.cumsum([T / steps] * steps)[-1] < T)):",
            "end_time",
        ),
        ("diffusion_off", "the diffusion coefficient is 0.01% too large", _SYMBOL, f"1.0001 * {_SYMBOL}", "linear"),
        (
            "last_axis_forgotten",
            "the third axis does not diffuse",
            _SYMBOL,
            "np.square(wavenumbers[:2]).sum(axis=0)",
            "linear",
        ),
        (
            "odd_frequencies",
            "on an odd grid the wavenumbers are those of an even one",
            "2 * np.pi / side) for",
            "2 * np.pi / (side + side % 2)) for",
            "linear",
        ),
        (
            "undeclared_differences",
            "second-order differences are used, but no space_order is declared",
            _SYMBOL,
            "sum((side * np.sin(np.pi * k / side) / np.pi) ** 2 for k, side in zip(wavenumbers, grid))",
            "linear space_order",
        ),
        (
            "reaction_clipped",
            "u is clipped to ±1 before F",
            _SOLVER_FORCING,
            "F(u.clip(-1, 1)) - slope * u",
            "nonlinear",
        ),
        (
            "reaction_of_mean",
            "F is linearised about 0",
            _SOLVER_FORCING,
            "0 * u",
            "nonlinear",
        ),
        (
            "batch_chunk_reused",
            "from sample 64 on, a batch reuses the data of its first chunk",
            "self.heat_solver(sample, *arguments), u0)",
            "self.heat_solver(sample, *arguments), u0[np.arange(len(u0)) % 64])",
            "nonlinear",
        ),
        (
            "single_state",
            "the state is rounded to float32 in each step",
            "states[-1], rates,",
            "states[-1].astype(np.complex64).astype(start.dtype), rates,",
            "linear",
        ),
    ),
    *create_mutants(
        "stepper",
        "marching:Differences",
        (
            "spacing_off",
            "the spacing is 2π/(m − 1), so the order in space is 1",
            "[2 * np.pi / side for",
            "[2 * np.pi / (side - 1) for",
            "space_order",
        ),
    ),
    *create_mutants(
        "picard",
        "marching",
        ("no_taper", "the cutoff is sharp", _TAPER, "1.0 * (np.abs(wavenumbers) <= cutoff)", "continuous_linear"),
        (
            "radial_taper",
            "the taper depends on the largest |k_j| alone",
            f"{_TAPER}).prod(",
            f"{_TAPER}).min(",
            "continuous_linear",
        ),
        (
            "forcing_untapered",
            "the forcing is cut off, but not tapered",
            _PICARD_FORCING,
            _PICARD_FORCING.replace("mask *", "(mask > 0) *"),
            "continuous_linear continuous_nonlinear",
        ),
        (
            "forcing_uncut",
            "the forcing keeps the modes beyond the cutoff",
            _PICARD_FORCING,
            _PICARD_FORCING.replace("mask *", "(mask + (mask == 0)) *"),
            "continuous_nonlinear",
        ),
        (
            "one_too_deep",
            "there is one Picard step too many",
            _INITIAL_ITERATES,
            _INITIAL_ITERATES.replace("depth", "(depth + 1)"),
            "continuous_depth continuous_truncation",
        ),
        (
            "continuous_depth_capped",
            "the depth is at most 6",
            _INITIAL_ITERATES,
            _INITIAL_ITERATES.replace("depth", "min(depth, 6)"),
            "continuous_depth",
        ),
        (
            "reaction_too_strong",
            "F is 5% too large",
            _PICARD_FORCING,
            f"1.05 * {_PICARD_FORCING}",
            "continuous_ball continuous_stability",
        ),
        (
            "clipped_to_data",
            "the iterates are clipped to the amplitude of the data",
            "F(_invert_transform(previous_iterates, u0.ndim))",
            "F(_invert_transform(previous_iterates, u0.ndim).clip(-abs(u0).max(), abs(u0).max()))",
            "continuous_depth continuous_ball",
        ),
        (
            "weights_cancel",
            "the weights of the rule have catastrophic cancellation where h|k|² is small",
            "np.where(is_small, 1 / 2 - z / 6 + z * z / 24, (np.expm1(-safe_z) + safe_z) / safe_z**2)",
            "np.where(z == 0, 1 / 2, (np.exp(-z) - 1 + z) / (z + (z == 0)) ** 2)",
            "time_order",
        ),
        (
            "times_shifted",
            "the output starts at the first step, not at 0",
            "for state in states]",
            "for state in [*states[1:], states[-1]]]",
            "end_time",
        ),
        (
            "lie_splitting",
            "a splitting of order 1 declares order 2",
            _RULE,
            _format_rule("lambda c, rates, forcing, h: np.exp(-h * rates) * step_rk4(c, 0 * rates, forcing, h)", 2),
            "time_order",
        ),
        (
            "batch_rotated",
            "a batch of 7 samples is rotated by one",
            "self.picard(sample, *arguments), u0)",
            "self.picard(sample, *arguments), np.roll(u0, int(len(u0) == 7), axis=0))",
            "continuous_nonlinear",
        ),
        (
            "differences_inside",
            "second-order differences are used, but no space_order is declared",
            _SYMBOL,
            "sum((side * np.sin(np.pi * k / side) / np.pi) ** 2 for k, side in zip(wavenumbers, grid))",
            "space_order",
        ),
    ),
)

CONTROLS = (
    SubjectMutant(
        "control.etd2", "an exponential rule of order 2, with the linear part of F in the symbol", "marching"
    ),
    SubjectMutant(
        "control.euler", "Euler's explicit rule, of order 1", "marching", _RULE, _format_rule("step_euler", 1)
    ),
    SubjectMutant(
        "control.rk4", "the classical explicit rule of order 4", "marching", _RULE, _format_rule("step_rk4", 4)
    ),
    SubjectMutant(
        "control.strang",
        "Strang's splitting, declared as of order 1",
        "marching",
        _RULE,
        _format_rule("step_strang", 1),
    ),
    SubjectMutant("control.differences", "second differences on cell centres", "marching:Differences"),
    SubjectMutant(
        "control.dealiased",
        "the modes of F(u) from a quarter of the grid on are zeroed",
        "marching",
        "- slope * u, u0.ndim)",
        "- slope * u, u0.ndim) * np.all([4 * abs(k) < side - 1e-9 for k, side in zip(wavenumbers, u0.shape)], axis=0)",
    ),
)
