"""Layers with a declared window, channel structure or nonlinearity, as controls and with injected faults."""

from .subject_mutant import SubjectMutant, create_mutants

_FILTERS = "self.filters[:, *np.ix_(*indices)]"
_KEPT_ROWS = "torch.minimum(rows, height - rows) <= height // 4"

MUTANTS = (
    *create_mutants(
        "spectral",
        "designs:Cross",
        ("cross_axis_omitted", "only the first axis is convolved", "return sum(terms)", "return terms[0]", "modes"),
        (
            "cross_axis_reversed",
            "the term of the last axis is mirrored",
            "return sum(terms)",
            "return terms[0] + terms[1].flip(-1)",
            "diagonal equivariance",
        ),
        (
            "cross_norm_mismatch",
            "the forward transform is orthonormal, and the inverse is not",
            "x.movedim(axis, -1))",
            'x.movedim(axis, -1), norm="ortho")',
            "grids",
        ),
    ),
    *create_mutants(
        "spectral",
        "designs:Blocks",
        (
            "block_omitted",
            "the block of the negative frequencies is missing",
            "[slice(size), slice(-size, None)]",
            "[slice(size)]",
            "modes",
        ),
        (
            "blocks_overlap",
            "a grid one point too small is accepted, where one block overwrites the other",
            "    supports_small_grids = False\n",
            "\n    def forward(self, module, x, out_shape):\n"
            "        sizes = module.blocks.shape[3:5]\n"
            "        if sizes[0] > x.shape[2] or sizes[1] > x.shape[3] // 2 + 1:\n"
            "            raise NotImplementedError\n"
            "        return super().forward(module, x, out_shape)\n\n",
            "grids",
        ),
        (
            "bfloat16_in_fft",
            "under autocast, the input reaches the FFT in bfloat16",
            "x.to(self.blocks.dtype)",
            "x",
            "autocast",
        ),
    ),
    *create_mutants(
        "spectral",
        "designs:FourDimensionalBlocks",
        (
            "corner_omitted",
            "one of the eight blocks of a 4-D layer is written twice, and another never",
            "[slice(sizes[-1])]))",
            "[slice(sizes[-1])]))\n        self.corners[5] = self.corners[4]",
            "modes",
        ),
    ),
    *create_mutants(
        "spectral",
        "designs:Separable",
        (
            "separable_leak",
            "a thousandth of each channel leaks into the next",
            "torch.fft.fftn(x, dim=axes)",
            "torch.fft.fftn(x + x.roll(1, 1) / 1000, dim=axes)",
            "channels",
        ),
        (
            "separable_one_filter",
            "the filter of the first channel is broadcast to all",
            _FILTERS,
            _FILTERS.replace("[:,", "[:1,"),
            "channels",
        ),
        (
            "reduction_off_centre",
            "reducing an even mode count to an odd one moves the weights by one mode",
            "frequencies + stored_count // 2",
            "frequencies + count // 2 + (stored_count - count) // 2",
            "set_n_modes",
        ),
        (
            "reduction_ignored",
            "a new mode count has no effect",
            "layer.module.n_modes = n_modes",
            "layer.module.mode_counts = n_modes",
            "set_n_modes",
        ),
        (
            "mode_count_halved",
            "the layer reports the size of the half spectrum, which its setter halves again",
            "tuple(layer.module.n_modes)",
            "(*layer.module.n_modes[:-1], layer.module.n_modes[-1] // 2 + 1)",
            "get_n_modes",
        ),
    ),
    *create_mutants(
        "spectral",
        "designs:Nonlinear",
        (
            "high_modes_mixed",
            "the rows are selected as if the spectrum were centred, so only high modes are mixed",
            _KEPT_ROWS,
            "(rows - height // 2).abs() <= height // 4",
            "modes",
        ),
        ("negative_modes_unmixed", "no negative frequency is mixed", _KEPT_ROWS, "rows <= height // 4", "modes"),
        (
            "mixed_modes_shifted",
            "the mixed modes are written one row too far",
            "torch.fft.irfft2(kept,",
            "torch.fft.irfft2(kept.roll(1, 2),",
            "diagonal",
        ),
        ("blocks_unmasked", "the perceptron connects all blocks", "0.02 * mask *", "0.02 *", "channels"),
    ),
    *create_mutants(
        "spectral",
        "hyperbolic",
        ("cross_boundary_lost", "the cross omits its boundary", "abs(k)) <= bound", "abs(k)) < max(2, bound)", "modes"),
        (
            "cross_is_diamond",
            "a sum replaces the product",
            "max(1, abs(j)) * max(1, abs(k))",
            "abs(j) + abs(k)",
            "modes",
        ),
    ),
)

CONTROLS = (
    SubjectMutant("control.cross", "a sum of 1-D convolutions, as in F-FNO", "designs:Cross"),
    SubjectMutant("control.blocks", "the first published layer, with a cast before its FFT", "designs:Blocks"),
    SubjectMutant("control.four_dimensions", "that layer in d = 4", "designs:FourDimensionalBlocks"),
    SubjectMutant("control.separable", "one filter per channel, with a variable mode count", "designs:Separable"),
    SubjectMutant("control.fourier_nonlinearity", "a perceptron on each low mode, as in AFNO", "designs:Nonlinear"),
    SubjectMutant("control.hyperbolic_cross", "a hyperbolic cross in NumPy, which sums aliases", "hyperbolic"),
)
