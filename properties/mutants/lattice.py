"""Faults injected into the index sets, points, transforms, layers and gradients of the lattice FNO."""

from .source_mutant import SourceMutant

_AFFINE = "lattice/affine.py"
_CHANNELS = "lattice/channels.py"
_INDEX_SETS = "lattice/index_sets.py"
_LAYERS = "lattice/layers.py"
_MODE_PRODUCTS = "lattice/mode_products.py"
_MODEL = "lattice/model.py"
_PLANS = "lattice/plans.py"
_POINTS = "lattice/points.py"
_SPECTRUM = "lattice/spectrum.py"
_TRANSFORM = "lattice/transform.py"

_FAULTS = (
    # Index sets
    (
        "box_half_open",
        "the box omits h_j = M, as the slice [-M:M] does",
        _INDEX_SETS,
        "torch.arange(-bound, bound + 1,",
        "torch.arange(-bound, max(bound, 1),",
    ),
    (
        "cross_open",
        "the cross omits the modes with r(h) = M",
        _INDEX_SETS,
        'parse_rational("bound", bound)',
        'parse_rational("bound", bound) * (1 - Fraction(1, 10**30))',
    ),
    (
        "cross_bound_float",
        "M is rounded to a float",
        _INDEX_SETS,
        'parse_rational("bound", bound)',
        'Fraction(float(parse_rational("bound", bound)))',
    ),
    (
        "cross_root_float",
        "the largest |h_j| is a truncated floating-point root",
        _INDEX_SETS,
        "nearest if nearest**exponent <= value else nearest - 1",
        "int(value ** (1 / exponent))",
    ),
    (
        "cross_pruned_early",
        "the enumeration prunes a prefix that a later weight above 1 makes feasible",
        _INDEX_SETS,
        "if weight > 1)",
        "if False)",
    ),
    # Points
    ("points_single", "lattice points are rounded to float32", _POINTS, "numerators.double()", "numerators.float()"),
    (
        "points_overflow",
        "k·z overflows 32 bits",
        _POINTS,
        "torch.outer(torch.arange(self.size), torch.tensor(self.generating_vector))",
        "torch.outer(torch.arange(self.size), torch.tensor(self.generating_vector)).int()",
    ),
    (
        "grid_has_endpoint",
        "the grid includes x = 1",
        _POINTS,
        "torch.arange(size, dtype=torch.float64) / size",
        "torch.linspace(0, 1, size, dtype=torch.float64)",
    ),
    (
        "vector_reversed",
        "h·z pairs the axes in reverse order",
        _POINTS,
        "modes.new_tensor(self.generating_vector)",
        "modes.new_tensor(self.generating_vector[::-1])",
    ),
    # Aliasing
    (
        "count_only",
        "the aliasing check accepts any points with |A| ≤ m",
        _POINTS,
        "if len(repeats) == 0:",
        "if len(repeats) == 0 or len(modes) <= points.size:",
    ),
    (
        "wrong_pair",
        "the reported pair of modes does not collide",
        _POINTS,
        "order[repeats[0] : repeats[0] + 2]",
        "[0, -1]",
    ),
    (
        "collisions_overwrite",
        "on the FFT path, a colliding mode overwrites the other",
        _TRANSFORM,
        "weights / 2)",
        "weights / 2 * (mode_indices == np.vectorize("
        "dict(sorted(zip(amplitude_indices, mode_indices))).get)(amplitude_indices)))",
    ),
    # The transform
    (
        "conjugate_lost",
        "the FFT path does not conjugate a mirrored bin",
        _TRANSFORM,
        "2 * is_mirrored",
        "0 * is_mirrored",
    ),
    (
        "edge_halved",
        "the FFT path omits the term of −h where its bin is stored",
        _TRANSFORM,
        "weights / 2)",
        "weights / 2 * (is_stored.sum(axis=0)[mode_indices] + np.tile(is_mirrored, 2) < 3))",
    ),
    (
        "exponent_sign",
        "the matrix path uses e_h instead of e_(−h)",
        _TRANSFORM,
        "[cosines, negated_sines]",
        "[cosines, -negated_sines]",
    ),
    (
        "scattered_exponent_sign",
        "at arbitrary points, the series uses e_(−h) instead of e_h",
        _TRANSFORM,
        "-angles.sin()",
        "angles.sin()",
    ),
    (
        "table_phases_single",
        "the phases of the matrix path are rounded to float32",
        _TRANSFORM,
        "math.tau * (turns - np.rint(turns))",
        "(math.tau * (turns - np.rint(turns))).astype('f').astype('d')",
    ),
    ("mean_off_by_one", "eq. (10) divides by m + 1", _PLANS, "weights / points.size", "weights / (points.size + 1)"),
    (
        "pruned_unconjugated",
        "the pruned transform does not conjugate a negative wavenumber",
        _TRANSFORM,
        "np.sign(wavenumbers)",
        "np.sign(magnitudes)",
    ),
    (
        "pruned_sign",
        "the pruned transform's products of two sines have a sign error",
        _TRANSFORM,
        "1j * terms.weights * np.sign",
        "1j * terms.weights.conj() * np.sign",
    ),
    (
        "resize_scales",
        "on the FFT path, the amplitude depends on the number of output points",
        _SPECTRUM,
        "amplitude_count, -1), points_first\n            )",
        "amplitude_count, -1), points_first) * (self.points.size / target.size if self.method == 'fft' else 1)",
    ),
    (
        "mean_doubled",
        "for real data, h = 0 is counted twice",
        _PLANS,
        "self.indices != self.mirror_indices",
        "(self.indices >= 0) ^ complex_data",
    ),
    (
        "imaginary_dropped",
        "K discards the imaginary part of its input",
        _PLANS,
        "weights / points.size",
        "weights * (1 - complex_data * (columns % 2)) / points.size",
    ),
    (
        "phases_single",
        "the phases are rounded to float32",
        _TRANSFORM,
        "2 * math.pi * (turns - turns.round())",
        "(2 * math.pi * (turns - turns.round())).float().double()",
    ),
    (
        "scattered_shifted",
        "arbitrary output points are shifted by 1/2",
        _TRANSFORM,
        "chunk % 1 @",
        "(chunk % 1 - 0.5) @",
    ),
    # The layers
    (
        "kernel_conjugated",
        "κ̂ is conjugated",
        _MODE_PRODUCTS,
        "_expand_to_real_matrix(coefficients), pairs.flatten(2).mT",
        "_expand_to_real_matrix(coefficients), (pairs * pairs.new_tensor([1, -1])).flatten(2).mT",
    ),
    (
        "complex_bias",
        "b is also added to the imaginary part",
        _AFFINE,
        "output[spectrum.origin_index, 0].add_",
        "output[spectrum.origin_index].add_",
    ),
    (
        "no_local_term",
        "the term W v is omitted",
        _AFFINE,
        "add_channel_product(values, local,",
        "add_channel_product(values, 0 * local,",
    ),
    (
        "lifting_unfolded",
        "the first layer's W is multiplied by |P| instead of P",
        _LAYERS,
        "self.local @ lifting",
        "self.local @ lifting.abs()",
    ),
    (
        "no_last_activation",
        "the last layer has no activation",
        _MODEL,
        "v_at, fused_lifting, sigma)",
        "v_at, fused_lifting, sigma if depth < len(self.layers) else torch.clone)",
    ),
    (
        "gelu_approximate",
        "GELU is replaced by its tanh approximation",
        _LAYERS,
        '"gelu": apply_gelu',
        '"gelu": nn.GELU(approximate="tanh")',
    ),
    (
        "hidden_field_stale",
        "with separate output points, later layers transform the first hidden field",
        _MODEL,
        "layer(v, points, None, v, fused_lifting, sigma)",
        "v[..., :1].expand(-1, -1, -1, v_at.shape[3])",
    ),
    # Gradients
    ("kernel_frozen", "κ̂ receives no gradient", _AFFINE, "if needs_pairs:", "if False:"),
    (
        "kernel_frozen_unfused",
        "under torch.func, κ̂ receives no gradient",
        _MODE_PRODUCTS,
        "pairs.flatten(2).mT",
        "pairs.detach().flatten(2).mT",
    ),
    (
        "transform_detached",
        "under torch.func, the coefficients are detached from the input",
        _SPECTRUM,
        ".analyse(parts.",
        ".analyse(parts.detach().",
    ),
    (
        "adjoint_unconjugated",
        "the adjoint of K transposes κ̂ without conjugating it",
        _MODE_PRODUCTS,
        "real[..., 0] + imaginary[..., 1], imaginary[..., 0] - real[..., 1]",
        "real[..., 0] - imaginary[..., 1], imaginary[..., 0] + real[..., 1]",
    ),
    ("adjoint_without_w", "the adjoint omits the term W v", _AFFINE, "else local.T", "else 0 * local.T"),
    (
        "adjoint_counts_once",
        "for real data, the gradient of κ̂(h) omits the term of −h",
        _PLANS,
        "points.size * multiplicities.",
        "points.size * np.ones_like(multiplicities).",
    ),
    (
        "bias_averaged",
        "the gradient of b is a mean over the points instead of a sum",
        _AFFINE,
        "(dim=0) * points.size",
        "(dim=0)",
    ),
    ("lifting_half_learned", "P receives no gradient through the first K", _AFFINE, "if needs_lifting:", "if False:"),
    (
        "last_piece_dropped",
        "the gradient of a matrix omits the last chunk of its sum",
        _CHANNELS,
        "right.mT).sum(",
        "right.mT)[:-1].sum(",
    ),
)

MUTANTS = tuple(SourceMutant(f"lattice.{name}", *rest) for name, *rest in _FAULTS)
