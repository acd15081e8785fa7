"""Faults injected into the lattice constructions, the random field, the elliptic solver and the weight norms."""

from .source_mutant import SourceMutant

_CBC = "lattice/cbc.py"
_ELLIPTIC = "lattice/elliptic.py"
_ELLIPTICITY = "lattice/ellipticity.py"
_EMBEDDING = "lattice/embedding.py"
_FIELDS = "lattice/fields.py"
_GALERKIN = "lattice/galerkin.py"
_LAYERS = "lattice/layers.py"
_NORMS = "lattice/norms.py"
_ORBITS = "lattice/orbits.py"
_POINTS = "lattice/points.py"
_SEARCH = "lattice/search.py"
_TRANSFORM = "lattice/transform.py"
_WEIGHTS = "lattice/weights.py"

_FAULTS = (
    # The construction
    (
        "cbc_worst",
        "each component maximises the error",
        _ORBITS,
        "return index, min_score",
        "return int(scores.argmax()), min_score",
    ),
    ("cbc_ties", "a tie selects the largest component", _ORBITS, "[tied].argmin()", "[tied].argmax()"),
    (
        "cbc_float_only",
        "the search never raises its precision above float64",
        _CBC,
        "0 < rounding <= RESOLUTION * min_increment <",
        "0 < min_increment <",
    ),
    (
        "cbc_one_size",
        "an embedded sequence optimises only its largest size",
        _CBC,
        "[:, None]).max(axis=0)",
        "[:, None])[-1]",
    ),
    ("sobolev_halved", "the shifted rule uses the kernel B₂/2", _CBC, "2 if shifted else 1", "1"),
    (
        "orders_shifted",
        "the ratios Γ_l / Γ_(l−1) are shifted by one order",
        "lattice/component_sums.py",
        "self._ratios[offset : offset + order_count]",
        "np.roll(self._ratios, 1)[offset : offset + order_count]",
    ),
    (
        "kernel_unscaled",
        "the Korobov kernel is halved",
        _ORBITS,
        "math.factorial(2 * alpha)",
        "(2 * math.factorial(2 * alpha))",
    ),
    ("weights_exponent", "the weights have the exponent 1/(1 + λ)", _WEIGHTS, "2 / (1 + lam)", "1 / (1 + lam)"),
    (
        "weights_factorial",
        "the weights use |u|! instead of (|u| + 1)!",
        _WEIGHTS,
        "stride * order + 1",
        "stride * order",
    ),
    (
        "spod_unscaled",
        "the SPOD weights omit the factor (2π)^2α",
        _WEIGHTS,
        "(2 * math.pi) ** (2 * alpha) * term",
        "term",
    ),
    ("shift_unwrapped", "shifted points are not reduced modulo 1", _POINTS, "torch.float64)) % 1", "torch.float64))"),
    (
        "search_near_only",
        "the greedy search checks only the first multiple of m",
        _SEARCH,
        "is_difference[size::size]",
        "is_difference[size : size + 1]",
    ),
    (
        "search_one_step",
        "the backtracking search checks only the differences with the smallest last entry",
        _SEARCH,
        "enumerate(last_entries)",
        "enumerate(last_entries[:1])",
    ),
    # The random field
    ("field_uncentred", "the affine field uses y instead of y − 1/2", _FIELDS, "y - 0.5", "y"),
    ("field_sine", "the Chebyshev field omits the factor 2π", _FIELDS, "2 * math.pi * y", "y"),
    ("field_real", "ψ_2j omits its factor i", _FIELDS, "terms[:, 1::2])", "0 * terms[:, 1::2]) + terms[:, 1::2]"),
    ("field_radius_root", "β is η/√r instead of η/r", _FIELDS, "Fraction(eta) / radius", "eta / radius**0.5"),
    (
        "field_unordered",
        "the modes are not sorted by r",
        _FIELDS,
        "radii_and_modes = sorted(",
        "radii_and_modes = list(",
    ),
    # The elliptic problem
    ("galerkin_transposed", "the Galerkin matrix is transposed", _GALERKIN, "modes - shift", "modes + shift"),
    (
        "galerkin_wraps",
        "the grid of the FFT products is too small, so they alias",
        _GALERKIN,
        "spans + max_shifts + 1",
        "spans + 1",
    ),
    (
        "galerkin_no_angle",
        "the Galerkin matrix uses |h||l| instead of h·l",
        _GALERKIN,
        "(directions * directions[indices]).sum(dim=1)",
        "(directions.norm(dim=1) * directions[indices].norm(dim=1))",
    ),
    (
        "residual_loose",
        "the solver stops at a residual of 1e-6",
        _ELLIPTIC,
        'validate_positive("tolerance", tolerance)',
        "1e-6",
    ),
    (
        "elliptic_on_grid",
        "ellipticity is checked on the coarsest grid only",
        _ELLIPTICITY,
        "minima <= margins",
        "minima <= 0 * margins",
    ),
    ("forcing_slope_one", "φ has slope 1 instead of 3", _ELLIPTIC, "1.5 * torch.sin", "0.5 * torch.sin"),
    # The options and the derivatives
    (
        "embedding_half_turn",
        "the sine of the embedding has period 2",
        _EMBEDDING,
        "torch.sin(2 * math.pi * x)",
        "torch.sin(math.pi * x)",
    ),
    (
        "quadratic_modulus",
        "the quadratic activation has the real part x + |z|²/4",
        _LAYERS,
        "value=-0.25",
        "value=0.25",
    ),
    (
        "sinusoidal_imaginary_part",
        "the sinusoidal embedding of complex data has equal real and imaginary parts",
        _EMBEDDING,
        "[channels, 0 * channels]",
        '[channels, (embedding == "sinusoidal") * channels]',
    ),
    ("quadratic_bound", "the certificate bounds |z + z²/4| by |z|", _NORMS, "bound * (1 + bound / 4)", "bound"),
    ("linear_has_bias", "a linear P or Q has a bias", _LAYERS, " if len(widths) > 2)", ")"),
    ("lifting_linear", "the hidden layers of P and Q have no activation", _LAYERS, "if index > 0:", "if index < 0:"),
    ("tanh_steep", "tanh has slope 2", _LAYERS, '"tanh": torch.tanh', '"tanh": lambda x: torch.tanh(2 * x)'),
    ("gelu_steep", "GELU is doubled", _LAYERS, '"gelu": apply_gelu', '"gelu": lambda x: 2 * apply_gelu(x)'),
    (
        "phases_detached",
        "e_h is detached from the coordinates x",
        _TRANSFORM,
        "coordinates.to(frequencies)",
        "coordinates.detach().to(frequencies)",
    ),
    # The certificate
    (
        "norm_by_columns",
        "R_l uses column sums instead of row sums",
        _NORMS,
        "matrices.abs().sum(-1)",
        "matrices.abs().sum(-2)",
    ),
    (
        "norm_without_units",
        "‖Q‖ omits the scale of the output",
        _NORMS,
        "_sum_norms(projection) * model.units.size",
        "_sum_norms(projection)",
    ),
    (
        "norm_unmerged",
        "R₁ omits the last matrix of a nonlinear P",
        _NORMS,
        "stacks[0] @ lifting.to(stacks[0])",
        "stacks[0]",
    ),
)

MUTANTS = tuple(SourceMutant(f"lattice.{name}", *rest) for name, *rest in _FAULTS)
