"""Models with a fault in or around a spectral operator, and correct designs that resemble them."""

from textwrap import dedent, indent

from .subject_mutant import SubjectMutant, create_mutants

_FFT = "spectrum = torch.fft.rfft2(x)"
_INVERSE = "y: Tensor = torch.fft.irfft2(mixed, s=grid)"
_MIXING = 'return torch.einsum("bixy,ioxy->boxy", modes, weight)'
_NEGATIVE_BLOCK = "mixed[negative] = self.mix_channels(spectrum[negative], self.negative_weight)"
_ACTIVATION = "return functional.gelu(self.spectral(x) + self.skip(x))"
_BLOCK_LOOP = """for block in self.blocks:
            hidden = block(hidden)"""
_SIZE_CHECK = """if min(grid) < 2 * MODE_COUNT:
            raise ValueError(f"the grid must have at least {2 * MODE_COUNT} points on each axis, got {tuple(grid)}")
        spectrum = torch.fft.rfft2(x)
        positive = (..., slice(MODE_COUNT), slice(MODE_COUNT))
        negative = (..., slice(-MODE_COUNT, None), slice(MODE_COUNT))"""


def _edit(old: str, new: str) -> tuple[str, str]:
    """Return the edit that replaces the statements `old` of a method by the lines `new`."""
    return old, indent(dedent(new).strip(), 8 * " ").lstrip()


def _pad_blocks(widths: str, crop: str = ":height, :width", step: str = "block(hidden)") -> tuple[str, str]:
    return _edit(
        _BLOCK_LOOP,
        f"""
        height, width = hidden.shape[-2:]
        hidden = functional.pad(hidden, {widths})
        for block in self.blocks:
            hidden = {step}
        hidden = hidden[..., {crop}]
        """,
    )


def _add_coordinates(coordinates: str) -> tuple[str, str]:
    return _edit(
        _BLOCK_LOOP, f"size = hidden.shape[-1]\nhidden = hidden + {coordinates}\n{dedent(8 * ' ' + _BLOCK_LOOP)}"
    )


def _transform_by_matrix(nodes: str) -> tuple[str, str]:
    return _edit(
        _FFT,
        f"""
        size = grid[0]
        angles = -2 * torch.pi * torch.outer(torch.arange(size), {nodes}).to(x.device)
        half_spectrum = torch.fft.rfft(x)
        spectrum = torch.polar(torch.ones_like(angles), angles).to(half_spectrum.dtype) @ half_spectrum
        """,
    )


def _resize_output(upsampled: str, norm: str = "forward") -> tuple[str, str]:
    """Return the edit that doubles the first axis of the hidden field. `upsampled` is its new spectrum."""
    return _edit(
        "output: Tensor = self.projection(hidden)",
        f"""
        height, width = hidden.shape[-2:]
        spectrum = torch.fft.rfft2(hidden, norm="{norm}")
        low, high = spectrum[..., : (height + 1) // 2, :], spectrum[..., (height + 1) // 2 :, :]
        upsampled = torch.cat({upsampled}, dim=-2)
        output: Tensor = self.projection(torch.fft.irfft2(upsampled, s=(2 * height, width), norm="{norm}"))
        """,
    )


def _truncate_window(positive: str, negative: str) -> tuple[str, str]:
    """Return the edit that accepts any grid. The two slices select each block's rows for `count` modes."""
    return _edit(
        _SIZE_CHECK,
        f"""
        count = min(MODE_COUNT, min(grid) // 2)
        if count < MODE_COUNT:
            spectrum = torch.fft.rfft2(x)
            mixed = spectrum.new_zeros(spectrum.shape)
            weights = (self.positive_weight[..., {positive}, :count], self.negative_weight[..., {negative}, :count])
            for rows, weight in zip((slice(count), slice(-count, None)), weights):
                mixed[..., rows, :count] = self.mix_channels(spectrum[..., rows, :count], weight)
            return torch.fft.irfft2(mixed, s=grid)
        spectrum = torch.fft.rfft2(x)
        positive = (..., slice(MODE_COUNT), slice(MODE_COUNT))
        negative = (..., slice(-MODE_COUNT, None), slice(MODE_COUNT))
        """,
    )


_QUARTER = "(0, width // 4, 0, height // 4)"
_ZERO_ROWS = "torch.zeros_like(spectrum)"

MUTANTS = create_mutants(
    "model",
    "fno",
    (
        "reversed_output",
        "the layer reverses an axis after its inverse FFT",
        *_edit(_INVERSE, f"{_INVERSE}.flip(-1)"),
        "diagonal operator_equivariance equivariance",
    ),
    (
        "shift_on_odd_grids",
        "fftshift is used as its own inverse",
        *_edit(_FFT, "spectrum = torch.fft.fftshift(torch.fft.fftshift(torch.fft.rfft2(x), -2), -2)"),
        "diagonal operator_equivariance",
    ),
    (
        "closed_dft_nodes",
        "the nodes of a DFT matrix include the end of the period",
        *_transform_by_matrix("torch.linspace(0, 1, size, dtype=torch.float64)"),
        "diagonal",
    ),
    ("missing_negative_modes", "the block of negative wavenumbers is not written", _NEGATIVE_BLOCK, "", "window"),
    (
        "mixed_normalisation",
        "the two FFTs have different normalisations",
        *_edit(_FFT, 'spectrum = torch.fft.rfft2(x, norm="ortho")'),
        "grids refinement",
    ),
    ("missing_output_size", "the inverse FFT does not receive the grid", ", s=grid)", ")", "grids"),
    (
        "misplaced_truncation",
        "on a coarse grid, the modes take the weights of higher frequencies",
        *_truncate_window("-count:", ":count"),
        "grids",
    ),
    (
        "misplaced_upsampling",
        "upsampling appends zeros after the negative wavenumbers",
        *_resize_output(f"[low, high, {_ZERO_ROWS}]"),
        "resizing",
    ),
    (
        "unscaled_upsampling",
        "upsampling halves the amplitude",
        *_resize_output(f"[low, {_ZERO_ROWS}, high]", norm="backward"),
        "resizing",
    ),
    ("summed_channels", "an einsum sums the input channels on their own", "bixy,ioxy", "bjxy,ioxy", "channels"),
    ("summed_weight_axis", "an einsum sums the weights over an axis of modes", "bixy,ioxy", "bixy,ioxz", "channels"),
    ("diagonal_weights", "an einsum reads only the diagonal of the weights", "bixy,ioxy", "boxy,ooxy", "channels"),
    (
        "detached_negative_modes",
        "no gradient reaches the negative wavenumbers of the input",
        *_edit(_NEGATIVE_BLOCK, _NEGATIVE_BLOCK.replace("spectrum[negative]", "spectrum[negative].detach()")),
        "adjoint",
    ),
    (
        "half_precision_input",
        "the input of the FFT is rounded to bfloat16",
        *_edit(_FFT, "spectrum = torch.fft.rfft2(x.bfloat16().to(x.dtype))"),
        "precision oracle",
    ),
    (
        "half_precision_activation",
        "each activation is rounded to float16",
        _ACTIVATION,
        f"{_ACTIVATION}.half().to(x.dtype)",
        "precision",
    ),
    (
        "cancelled_spectral_path",
        "the spectral path is multiplied by zero",
        "self.spectral(x) + self.skip(x)",
        "self.skip(x).addcmul(self.spectral(x), torch.zeros_like(x))",
        "spectral_path",
    ),
    (
        "reversed_padded_block",
        "the first block of a padded model reverses an axis",
        *_pad_blocks(_QUARTER, step="block(hidden).flip(-1) if block is self.blocks[0] else block(hidden)"),
        "block_equivariance",
    ),
    (
        "reshape_for_transposition",
        "a reshape moves the channels to the last axis",
        *_edit(
            _ACTIVATION,
            """
            points = x.reshape(len(x), *x.shape[2:], WIDTH)
            local = functional.linear(points, self.skip.weight.flatten(1), self.skip.bias).permute(0, 3, 1, 2)
            return functional.gelu(self.spectral(x) + local)
            """,
        ),
        "block_equivariance",
    ),
    (
        "wrong_side_cropped",
        "the model pads at the end of each axis, and crops at the start",
        *_pad_blocks(_QUARTER, crop="-height:, -width:"),
        "alignment",
    ),
    ("constant_padding", "the padding is a number of points", *_pad_blocks("(0, 2, 0, 2)"), "period"),
    (
        "index_coordinates",
        "the coordinates are indices, which grow with the resolution",
        *_add_coordinates("torch.arange(size).to(hidden)"),
        "refinement",
    ),
)

CONTROLS = tuple(
    SubjectMutant(f"control.model_{name}", description, "fno", *edit)
    for name, description, edit in (
        ("fractional_padding", "padding by a quarter of the domain", _pad_blocks(_QUARTER)),
        ("coordinates", "a coordinate embedding", _add_coordinates("torch.arange(size).to(hidden) / size")),
        (
            "dft_matrix",
            "a DFT matrix along one axis, and an FFT along the other",
            _transform_by_matrix("torch.arange(size, dtype=torch.float64) / size"),
        ),
        (
            "manual_normalisation",
            "an inverse FFT that is scaled by hand",
            _edit(_INVERSE, 'y: Tensor = torch.fft.irfft2(mixed, s=grid, norm="forward") / grid.numel()'),
        ),
        ("truncated_window", "a window that shrinks on a coarse grid", _truncate_window(":count", "-count:")),
        ("upsampling", "spectral upsampling of the output", _resize_output(f"[low, {_ZERO_ROWS}, high]")),
        (
            "separable",
            "one weight for each channel and mode",
            _edit(_MIXING, "return modes * (weight * weight.roll(1, 1)).sum(0)"),
        ),
    )
)
