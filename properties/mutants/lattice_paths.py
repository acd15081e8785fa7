"""Faults injected into size thresholds and rarely taken branches of `impl/lattice`."""

from .source_mutant import SourceMutant

_AFFINE = "lattice/affine.py"
_BUFFERS = "kernels/buffers.py"
_CBC = "lattice/cbc.py"
_CHANNELS = "lattice/channels.py"
_CONVOLUTION = "lattice/convolution.py"
_CORRELATION = "lattice/correlation.py"
_ELLIPTIC = "lattice/elliptic.py"
_ELLIPTICITY = "lattice/ellipticity.py"
_FIELDS = "lattice/fields.py"
_GELU = "kernels/gelu.py"
_INDEX_SETS = "lattice/index_sets.py"
_LAYERS = "lattice/layers.py"
_MODEL = "lattice/model.py"
_ORBITS = "lattice/orbits.py"
_POINTS = "lattice/points.py"
_PRODUCTS = "kernels/products.py"
_PROGRAMS = "lattice/layer_programs.py"
_SEARCH = "lattice/search.py"
_SPARSE = "kernels/sparse.py"
_SPECTRUM = "lattice/spectrum.py"
_TRAINING = "lattice/training.py"
_TRANSFORM = "lattice/transform.py"

_FAULTS = (
    # Pooled buffers, in-place products and sparse products
    (
        "buffer_released_early",
        "a buffer returns to the pool while a tensor still refers to it",
        _BUFFERS,
        "weakref.finalize(view, _release_buffer, like.dtype, buffer)",
        "_release_buffer(like.dtype, buffer)",
    ),
    (
        "pooled_gelu_approximate",
        "in a pooled buffer, GELU is replaced by its tanh approximation",
        _GELU,
        "gelu.out(values,",
        "gelu.out(values, approximate='tanh',",
    ),
    (
        "pooled_gelu_gradient_approximate",
        "in a pooled buffer, the gradient of GELU is that of its tanh approximation",
        _GELU,
        "grad_input=buffer",
        "approximate='tanh', grad_input=buffer",
    ),
    (
        "pooled_gelu_transposed",
        "GELU transposes a pooled field whose point axis is last in memory",
        _GELU,
        ".movedim(list(range(values.ndim)), order)",
        ".view(values.shape)",
    ),
    (
        "local_term_overwrites",
        "with the point axis first in memory, W v overwrites K v",
        _PRODUCTS,
        "total.addmm_(left, right)",
        "total.addmm_(left, right, beta=0)",
    ),
    (
        "batched_local_term_overwrites",
        "with the point axis last in memory, W v overwrites K v",
        _PRODUCTS,
        "total.baddbmm_(left, right)",
        "total.baddbmm_(left, right, beta=0)",
    ),
    (
        "sparse_signs_dropped",
        "where no gradient is recorded, a sparse product ignores the signs of its entries",
        _SPARSE,
        "False, self.values",
        "False, self.values.abs()",
    ),
    (
        "sparse_terms_overwrite",
        "under torch.func, the terms in a row of a sparse product overwrite each other",
        _SPARSE,
        "zeros.scatter_add(",
        "zeros.scatter(",
    ),
    (
        "dense_bins_compacted",
        "an FFT that keeps all of its bins indexes them as if it had selected some",
        _TRANSFORM,
        "flat_bins if is_dense else used_bin_indices",
        "used_bin_indices",
    ),
    (
        "unfused_bias_complex",
        "under torch.func, b is also added to the imaginary part",
        "lattice/plans.py",
        "constant_coefficients[free_modes.origin_index, 0]",
        "constant_coefficients[free_modes.origin_index]",
    ),
    # Compiled kernels
    (
        "compiled_adjoint_unconjugated",
        "beside an FFT, the compiled adjoint of K transposes κ̂ without conjugating it",
        "lattice/mode_products.py",
        "_multiply_compiled(cotangent, pairs, is_adjoint=True)",
        "_multiply_compiled(cotangent, pairs.transpose(1, 2), is_adjoint=False)",
        "float32",
    ),
    (
        "compiled_local_untransposed",
        "the compiled kernels read W in the wrong memory order",
        _PROGRAMS,
        "LocalTerm(channels_out, field_channels, is_transposed=False",
        "LocalTerm(channels_out, field_channels, is_transposed=True",
        "float32",
    ),
    (
        "compiled_gelu_everywhere",
        "the compiled kernels apply GELU in place of any activation",
        _AFFINE,
        "activation is apply_gelu",
        "activation is not None",
        "float32",
    ),
    (
        "compiled_slopes_clamped",
        "in the compiled kernels, the derivative of GELU is never negative",
        "lattice/compiled_layer.py",
        "*map(outputs.get, _SAVED_NAMES)",
        'outputs["slopes"].relu() if has_gelu else None, *map(outputs.get, _SAVED_NAMES[1:])',
        "float32",
    ),
    (
        "compiled_fft_conjugated",
        "the table of the compiled FFT has the conjugate roots",
        "lattice/compiled_plan.py",
        "basis.compute_roots().view",
        "basis.compute_roots().conj().view",
        "float32",
    ),
    (
        "compiled_fft_series_dropped",
        "after a compiled FFT, W v replaces K v",
        _PROGRAMS,
        "has_addend=True",
        "has_addend=False",
        "float32",
    ),
    (
        "compiled_adjoint_unweighted",
        "in the compiled kernels, the gradient of the coefficients lacks the Parseval weights",
        _PROGRAMS,
        '"adjoint synthesis values"',
        '"analysis values"',
        "float32",
    ),
    # Chunks
    (
        "solver_chunk_reused",
        "later chunks of the solver reuse the first chunk's fields",
        _ELLIPTIC,
        "field[start : start + chunk_size]",
        "field[: min(chunk_size, len(field) - start)]",
    ),
    (
        "solver_chunk_index",
        "an unconverged sample is reported by its index in the chunk",
        _ELLIPTIC,
        "{start + index}",
        "{index}",
    ),
    (
        "ellipticity_chunks_reversed",
        "the ellipticity check concatenates its chunks in reverse order",
        _ELLIPTICITY,
        "for chunk in chunks]",
        "for chunk in chunks[::-1]]",
    ),
    (
        "error_numerator_reset",
        "the relative error resets its numerator in each chunk",
        _TRAINING,
        "squared_error +=",
        "squared_error =",
    ),
    (
        "error_denominator_reset",
        "the relative error resets its denominator in each chunk",
        _TRAINING,
        "squared_norm +=",
        "squared_norm =",
    ),
    (
        "series_chunks_reversed",
        "`evaluate` concatenates its chunks in reverse order",
        _FIELDS,
        "for chunk in chunks]",
        "for chunk in chunks[::-1]]",
    ),
    (
        "scattered_chunks_reversed",
        "chunks of arbitrary output points are concatenated in reverse order",
        _TRANSFORM,
        "for chunk in chunks]",
        "for chunk in chunks[::-1]]",
    ),
    # Large sizes
    (
        "channel_sum_truncated",
        "the gradient of a matrix sums only the first 1024 terms of each chunk",
        _CHANNELS,
        "torch.bmm(left, right.mT)",
        "torch.bmm(left[..., :1024], right[..., :1024].mT)",
    ),
    (
        "plan_keyed_by_size",
        "point sets of the same shape share one cached transform",
        _SPECTRUM,
        "self._plans.get(key)",
        "next((plan for cached, plan in self._plans.items() if cached[0].shape == points.shape), None)",
    ),
    (
        "cross_root_capped",
        "the largest |h_j| of a cross is capped at 4096",
        _INDEX_SETS,
        "math.log(value) / exponent)) if value",
        "min(math.log(value) / exponent, math.log(4096)))) if value",
    ),
    ("bins_overflow", "h·z overflows 64 bits", _POINTS, "(modes % self.size) *", "modes *"),
    (
        "screen_bound_doubled",
        "the lower bounds on the scores grow twice as fast as is proved",
        "lattice/screening.py",
        "[start:], weight)",
        "[start:], 2 * weight)",
    ),
    (
        "screen_ignores_ties",
        "the screen accepts a candidate that ties with another",
        "lattice/screening.py",
        "if second_score <=",
        "if math.inf <=",
    ),
    (
        "estimates_too_large",
        "the float32 estimates belong to the next candidate, and are too large for any rival to be evaluated",
        "lattice/screening.py",
        "self._correlate_in_float32(deviations), offset",
        "np.roll(self._correlate_in_float32(deviations), 1), offset + 1",
    ),
    (
        "screen_shift_reversed",
        "the lower bounds grow by the autocorrelation at the opposite shift",
        "lattice/screening.py",
        "start = len(self._bounds) - index",
        "start = index",
    ),
    (
        "dot_without_remainder",
        "a long dot product omits the entries after its last full block",
        _ORBITS,
        " + left[split:].dot(right[split:])",
        "",
    ),
    (
        "guess_unrefined",
        "the solution on the low modes is returned without refinement",
        "lattice/refinement.py",
        "None else load - apply_operator(solution)",
        "None else 0 * load",
    ),
    (
        "orbit_unpadded",
        "the padded FFT of an orbit is too short, so the correlation wraps around",
        _CORRELATION,
        "next_fast_len(2 * length,",
        "next_fast_len(length,",
    ),
    (
        "block_nyquist_doubled",
        "the DFT over an even number of blocks counts its highest frequency twice",
        _CORRELATION,
        "2 * frequencies % size",
        "frequencies",
    ),
    (
        "twiddles_conjugated",
        "the twiddle factors of a two-step FFT have the opposite sign",
        _CORRELATION,
        "-2j * math.pi / size",
        "2j * math.pi / size",
    ),
    (
        "field_batch_wraps",
        "the samples of a random field repeat with period 1024",
        _FIELDS,
        "self.coefficients(y), at)",
        "self.coefficients(y[torch.arange(len(y)) % 1024]), at)",
    ),
    (
        "fft_bins_short",
        "the bin indices of an FFT are stored in 12 bits",
        _TRANSFORM,
        "convert_table(used_bins,",
        "convert_table(used_bins % 2**12,",
    ),
    (
        "input_clamped",
        "the normalised input is clamped to ±10⁴",
        _MODEL,
        "values / self.units.spread",
        "(values / self.units.spread).clamp(-1e4, 1e4)",
    ),
    (
        "coefficients_detached",
        "second derivatives omit the dependence of the coefficients on the input",
        _AFFINE,
        "coefficients + weighted_gradient",
        "coefficients + 0 * weighted_gradient",
    ),
    # Boundaries
    (
        "ellipticity_half_margin",
        "the margin of the ellipticity check is halved",
        _ELLIPTICITY,
        ".square() / 2",
        ".square() / 4",
    ),
    (
        "cbc_coarse_resolution",
        "the construction stays in float64 until rounding is a tenth of the error increment",
        _CBC,
        "RESOLUTION = 1e-3",
        "RESOLUTION = 1e-1",
    ),
    (
        "search_limit_exclusive",
        "an index set at the limit of the backtracking search gets the greedy lattice",
        _SEARCH,
        "> MAX_DIFFERENCES",
        ">= MAX_DIFFERENCES",
    ),
    (
        "search_stops_early",
        "the search at a fixed size stops before its last component",
        _SEARCH,
        "range(max_node_count + dim)",
        "range(dim - 1)",
    ),
    (
        "interpolation_batch_scale",
        "the tolerance for modes outside the index set scales with the largest sample",
        _MODEL,
        "parts.abs().amax(dim=(0, 1))",
        "parts.abs().amax()",
    ),
    # Training and defaults
    (
        "shift_shared",
        "all axes of a shifted lattice have the same shift",
        _POINTS,
        "torch.rand(self.dim,",
        "torch.rand(1,",
    ),
    (
        "loss_over_data_set",
        "the loss of a batch is divided by the size of the data set",
        _TRAINING,
        "mean_squared_norm * len(sample_indices)",
        "mean_squared_norm * len(u)",
    ),
    (
        "kernel_variance_doubled",
        "the kernel is initialised with twice its variance",
        _CONVOLUTION,
        "(2 * channels_in) ** 0.5",
        "channels_in**0.5",
    ),
    (
        "matrix_scaled_by_rows",
        "a matrix is initialised with its fan-out instead of its fan-in",
        _LAYERS,
        "/ column_count**0.5",
        "/ row_count**0.5",
    ),
    (
        "aliasing_allowed_by_default",
        "a convolution allows aliasing by default",
        _CONVOLUTION,
        "allow_aliasing: bool = False",
        "allow_aliasing: bool = True",
    ),
)

MUTANTS = tuple(SourceMutant(f"lattice.{name}", *rest) for name, *rest in _FAULTS)
