"""Faults injected into the Picard FNO of Definition F.1."""

from .source_mutant import SourceMutant

_AXES = "picard/axes.py"
_BASIS = "picard/basis.py"
_DUHAMEL = "picard/duhamel.py"
_MODEL = "picard/model.py"
_RHO = "picard/nonlinearity.py"
_REGIME = "picard/regime.py"
_TRAJECTORY = "picard/trajectory.py"

# The faults of the cutoff leave the model's own C_S unchanged, so that it accepts the cases that detect them.
_MASKED = "Duhamel(basis.eigenvalues, basis.mask,"
_RADIAL = (
    "torch.stack(torch.meshgrid([basis.compute_taper_weights(axis) for axis in basis.axes], indexing='ij')).amin(0)"
)
_PHI = "phi1, phi2 = compute_phi_functions(z, 2)"
_SMALL = "is_small = z.abs() < 1"
_MASK = "self.mask = mask"
_INCREMENTS = "torch.addcmul(self.start_weights * forcing[:, :-1], self.end_weights, forcing[:, 1:])"
_INITIAL = "initial = basis.analyse(samples)"
_FORCING = "rho(iterate)"
_CLIP = "state.clamp(-self.regime.radius, self.regime.radius)"
_INTERCEPTS = "intercepts = torch.cat([offsets[0].flip(1), offsets[1]], dim=1)"

_FAULTS = (
    # The cutoff and the symbol
    ("fejer_n", "m_N divides by N, not N + 1", _BASIS, "(axis.cutoff + 1)", "max(axis.cutoff, 1)"),
    ("fejer_twice", "the cutoff's weights are applied twice", _MODEL, _MASKED, f"{_MASKED[:-1]} ** 2,"),
    ("fejer_radial", "m_N depends on max |k_j| alone", _MODEL, _MASKED, f"Duhamel(basis.eigenvalues, {_RADIAL},"),
    ("sharp_cutoff", "a sharp cutoff replaces the tapered one", _MODEL, _MASKED, f"{_MASKED[:-1]} ** 0,"),
    ("duhamel_unmasked", "K_N has no Fejér weights", _DUHAMEL, _MASK, "self.mask, mask = mask, 1"),
    ("symbol_abs", "the symbol is |k|, not |k|²", _AXES, "self.wavenumbers.square()", "self.wavenumbers"),
    (
        "symbol_two_axes",
        "the Laplacian omits the third axis",
        _BASIS,
        "[axis.eigenvalues for axis in self.axes]",
        "[axis.eigenvalues * (index < 2) for index, axis in enumerate(self.axes)]",
    ),
    (
        "fft_drops_top_mode",
        "the FFT path drops the mode N",
        _AXES,
        "torch.view_as_real(spectrum)",
        "torch.view_as_real(spectrum * (torch.arange(self.cutoff + 1, device=values.device) < self.cutoff))",
    ),
    ("matrix_mirrors", "the matrix path reflects x", _AXES, "duals.to(like)", "duals.flip(0).roll(1, 0).to(like)"),
    (
        "plateau_short",
        "the de la Vallée-Poussin cutoff damps every mode",
        _BASIS,
        "(2 - 2 * ratio).clamp(max=1)",
        "1 - ratio**2",
    ),
    ("default_damps", "the default cutoff is Fejér's", _MODEL, 'Taper = "vallee-poussin"', 'Taper = "fejer"'),
    # The time integral
    ("duhamel_doubled", "the Duhamel term is doubled", _DUHAMEL, _INCREMENTS, f"2 * {_INCREMENTS}"),
    (
        "zero_mode_unforced",
        "the weights of the zero mode are 0",
        _DUHAMEL,
        _PHI,
        "phi1, phi2 = (phi * (z > 0) for phi in compute_phi_functions(z, 2))",
    ),
    ("weights_swapped", "the two ETD weights are swapped", _DUHAMEL, _PHI, f"{_PHI}; phi2 = phi1 - phi2"),
    ("first_order", "the forcing is constant on each time step", _DUHAMEL, _PHI, f"{_PHI}; phi2 = 0 * phi2"),
    (
        "trapezoid",
        "the trapezoid rule on the entire integrand replaces ETD2",
        _DUHAMEL,
        _PHI,
        "phi1, phi2 = (1 + torch.exp(-z)) / 2, torch.full_like(z, 0.5)",
    ),
    (
        "extrapolated_forcing",
        "the forcing is extrapolated from the two preceding nodes, with a negative weight",
        _DUHAMEL,
        "self.end_weights, forcing[:, 1:])",
        "self.end_weights, 2 * forcing[:, :-1] - torch.cat([forcing[:, :1], forcing[:, :-2]], dim=1))",
    ),
    ("short_step", "the time step is T/(steps + 1)", _DUHAMEL, "= horizon / steps", "= horizon / (steps + 1)"),
    (
        "long_memory",
        "the decay over 32 time steps or more is that over 16",
        _DUHAMEL,
        "-z * 2**level",
        "-z * 2 ** min(level, 4)",
    ),
    # The iteration
    (
        "depth_short",
        "the depth is ℓ − 1",
        _MODEL,
        'validate_integer("depth", depth, 1, MAX_COUNT)',
        'max(1, validate_integer("depth", depth, 1, MAX_COUNT) - 1)',
    ),
    ("depth_capped", "the depth is at most 8", _MODEL, "range(iteration_count)", "range(min(iteration_count, 8))"),
    (
        "starts_from_data",
        "the iteration starts from u₀, not from 0",
        _MODEL,
        _INITIAL,
        f"{_INITIAL}; iterate = torch.stack([u0.reshape(-1, *basis.grid)] * (self.steps + 1), 1) "
        "if iterate is None else iterate",
    ),
    (
        "iterates_clipped",
        "each iterate is clipped to R",
        _MODEL,
        _FORCING,
        "rho(iterate.clamp(-self.regime.radius, self.regime.radius))",
    ),
    ("batch_mixed", "every sample has the batch's mean forcing", _MODEL, _FORCING, f"{_FORCING}.mean(0) + 0 * iterate"),
    (
        "quadratic_in_time",
        "the time integral is correct, but its cost is quadratic in the number of steps",
        _DUHAMEL,
        "        up_sweep =",
        "        terms = torch.stack([terms] * self.steps)[0]\n        up_sweep =",
    ),
    # Queries
    (
        "query_holds",
        "a query ignores the forcing since the last time node",
        _TRAJECTORY,
        "power * phi",
        "power * phi * 0",
    ),
    (
        "query_unmasked",
        "a query's forcing has no cutoff",
        _MODEL,
        "self._get_duhamel(basis, u0).mask * forcing",
        "forcing",
    ),
    (
        "query_first_sample",
        "every sample is queried at the points of the first sample",
        _TRAJECTORY,
        "(x, self.states)",
        "(x[:1], self.states)",
    ),
    # Rollout
    ("handoff_early", "a block starts from the penultimate time", _MODEL, "- 1, -1)\n", "- 1, -2)\n"),
    ("rollout_unclipped", "states are not clipped", _MODEL, _CLIP, "state"),
    ("clipped_above_only", "states are clipped only from above", _MODEL, _CLIP, "state.clamp(max=self.regime.radius)"),
    # The nonlinearity
    ("slopes_unbounded", "the slopes are not bounded by L", _RHO, "torch.sin(self.angles)", "self.angles"),
    ("rho_offset", "ρ(0) is M/1000", _RHO, _INTERCEPTS, f"{_INTERCEPTS} + bound / 1000"),
    ("nearest_knot", "the cell is found by rounding to the nearest knot", _RHO, ".floor_()", ".round_()"),
    (
        "interpolant_lags",
        "ρ_F has the slope of F at the left end of each cell",
        _RHO,
        "function(knots).diff() / knots.diff()",
        "(function(knots + 1e-6) - function(knots))[:-1] / 1e-6",
    ),
    (
        "interpolant_capped",
        "the slopes of ρ_F are clipped to L/2",
        _RHO,
        ".clamp(-self.lipschitz, self.lipschitz)",
        ".clamp(-self.lipschitz / 2, self.lipschitz / 2)",
    ),
    # Gradients
    ("iterate_detached", "no gradient flows through an iterate", _MODEL, _FORCING, "rho(iterate.data)"),
    ("intercepts_detached", "no gradient flows through ρ's intercepts", _RHO, _INTERCEPTS, f"{_INTERCEPTS}.detach()"),
    # Precision
    (
        "phi_cancels",
        "φ₂ is computed by its recurrence, which cancels for small h|k|²",
        _DUHAMEL,
        _SMALL,
        "is_small = z == 0",
    ),
    ("phi_nan", "φ₂(0) is 0/0", _DUHAMEL, _SMALL, "is_small = z.isnan()"),
    (
        "single_weights",
        "the time weights are computed in float32",
        _DUHAMEL,
        _PHI,
        "phi1, phi2 = compute_phi_functions(z.float(), 2)",
    ),
    ("half_forcing", "ρ(u) is rounded to float16", _MODEL, _FORCING, f"{_FORCING}.half().to(u0.dtype)"),
    # Argument validation
    ("ball_unchecked", "R ≤ M is checked instead of R + TLM ≤ M", _REGIME, " + delta * self.bound", ""),
    ("delta_one", "TL = 1 is accepted", _REGIME, "delta >= 1", "delta > 1"),
    ("nyquist_grid", "a grid of 2N points is accepted", _AXES, "size < 2 * cutoff + 1", "size < 2 * cutoff"),
)

MUTANTS = tuple(SourceMutant(f"picard.{name}", *rest) for name, *rest in _FAULTS)
