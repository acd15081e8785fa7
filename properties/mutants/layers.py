"""Faults injected into correct layers, including the kinds that published FNO implementations have had."""

from .subject_mutant import SubjectMutant, create_mutants

_RETURN = "return values + self.bias"
_FORWARD = 'fft(x, dim=self.axes, norm="forward")'
_KERNEL = "torch.view_as_complex(self.weight_pairs)[..., *weight_slices]"
_EINSUM = '"oi...,bi...->bo...", kernel,'
_MAX_FREQUENCY = "(min(side, out_side) - 1) // 2"
_WINDOW_STOP = "min((count - 1) // 2, max_frequency) + 1"
_WRITE = "output[..., *output_slices] = mixed"
_MODULE_RETURN = "        return Convolution(n_modes, channels_in, channels_out, complex_data)\n"
_MODEL_RETURN = "return self.second(hidden * torch.sigmoid(hidden.real))"

_SPECTRAL_MUTANTS = create_mutants(
    "spectral",
    "shifted",
    # Misplaced modes
    (
        "shift_not_undone",
        "fftshift is used as its own inverse",
        "torch.fft.ifftshift",
        "torch.fft.fftshift",
        "diagonal equivariance model_equivariance",
    ),
    (
        "centre_rounded_up",
        "the centre of an odd output is wrong by one bin",
        "(side // 2, out_side // 2)",
        "(side // 2, (out_side + 1) // 2 - out_side % 2 * 2)",
        "diagonal",
    ),
    ("imaginary_lost", "the spectrum loses its imaginary part", _WRITE, f"{_WRITE}.real + 0j", "equivariance"),
    (
        "mirrored",
        "the output is mirrored along the last axis",
        _RETURN,
        "return values.flip(-1) + self.bias",
        "diagonal",
    ),
    (
        "edge_zeroed",
        "the first point of a large grid is zeroed",
        _RETURN,
        "return values * (torch.arange(shape[-1]) + (shape[-1] <= 32) > 0) + self.bias",
        "equivariance",
    ),
    # Which modes pass
    (
        "complex_half_window",
        "complex data keep no negative mode on the last axis",
        "max_frequency) if axis in self.centred_axes else 0",
        "max_frequency) if axis != -1 else 0",
        "modes symmetry",
    ),
    (
        "top_mode_lost",
        "an odd n_modes loses its highest mode",
        _WINDOW_STOP,
        "max(1, min(count // 2 - 1, max_frequency) + 1)",
        "modes symmetry",
    ),
    (
        "odd_top_wrapped",
        "an odd grid loses its highest mode",
        _MAX_FREQUENCY,
        "min(side, out_side) // 2 - 1",
        "modes",
    ),
    (
        "mean_removed",
        "the mean does not pass",
        _FORWARD,
        _FORWARD.replace("(x,", "(x - x.mean(self.axes, keepdim=True),"),
        "modes",
    ),
    ("modes_capped", "no mode above 15 passes", _WINDOW_STOP, "min((count - 1) // 2, max_frequency, 15) + 1", "modes"),
    (
        "leak",
        "a thousandth of the input bypasses the window",
        _RETURN,
        f"{_RETURN} + (0 if out_shape else x[:, :1] / 1000)",
        "modes",
    ),
    # Channels
    (
        "sized_by_input",
        "the output has as many channels as the input",
        _RETURN,
        "return (values + self.bias)[:, : x.shape[1]]",
        "channels",
    ),
    (
        "channels_summed",
        "an index of einsum is wrong, so the inputs share their weights",
        _EINSUM,
        _EINSUM.replace(",bi", ",bj"),
        "channels",
    ),
    (
        "channels_apart",
        "channels do not mix",
        _EINSUM,
        f"{_EINSUM[:-1]} * torch.eye(*kernel.shape[:2]).view(*kernel.shape[:2], *[1] * len(grid)),",
        "channels",
    ),
    (
        "one_weight",
        "all modes of the last axis have one weight",
        _KERNEL,
        "torch.view_as_complex(self.weight_pairs)[..., :1].expand(*self.weight_pairs.shape[:-1])[..., *weight_slices]",
        "channels",
    ),
    # Linearity and state
    (
        "activation_inside",
        "a weak nonlinearity acts on the output",
        _RETURN,
        f"{_RETURN} + values.abs() / 10**4",
        "linearity",
    ),
    ("conjugated", "complex data are conjugated", _FORWARD, _FORWARD.replace("(x,", "(x.conj(),"), "linearity"),
    ("clipped", "inputs are clipped at 10⁴", _FORWARD, _FORWARD.replace("(x,", "(x * (x.abs() < 10**4),"), "linearity"),
    (
        "positional_bias",
        "the bias varies in space",
        _RETURN,
        f"{_RETURN} * torch.linspace(1, 2, shape[-1])",
        "linearity",
    ),
    ("zero", "the output is the bias alone", _RETURN, "return 0 * values + self.bias", "linearity equivariance"),
    (
        "dropout",
        "the bias has random noise, as in training mode",
        _RETURN,
        f"{_RETURN} * (1 + torch.rand(()) / 8)",
        "history",
    ),
    (
        "stale_slices",
        "the slices of the first call are cached",
        _WRITE,
        "output[..., *(output_slices if shape != grid else "
        "vars(self).setdefault(f'slices{sorted(shape)}{mixed.shape}', output_slices))] = mixed",
        "history",
    ),
    (
        "input_clamped",
        "the input is clamped in place",
        _FORWARD,
        _FORWARD.replace("(x,", "(x if self.complex_data else x.clamp_(-(10**12), 10**12),"),
        "linearity model_equivariance",
    ),
    (
        "weights_clamped",
        "the forward pass clamps the weights in place",
        _KERNEL,
        f"(self.weight_pairs.data.clamp_(-1, 1), {_KERNEL})[1]",
        "history",
    ),
    (
        "output_buffer_reused",
        "each call overwrites the output of the previous one",
        _RETURN,
        "return vars(self).setdefault(str(values.shape), values.clone()).copy_(values + self.bias)",
        "history",
    ),
    # Batches
    (
        "batch_summed",
        "einsum sums over the batch",
        _EINSUM,
        _EINSUM.replace("->bo", "->o"),
        "batch linearity model_equivariance",
    ),
    (
        "batch_leak",
        "a thousandth of each output comes from the previous sample",
        _RETURN,
        "return values.lerp(values.roll(1, 0), 1e-3) + self.bias",
        "batch model_equivariance",
    ),
    (
        "batch_chunk_reused",
        "from sample 128 on, a batch reuses the output of its first chunk",
        _RETURN,
        "return values[torch.arange(len(x)) % 128] + self.bias",
        "batch model_equivariance",
    ),
    (
        "batch_gradient_averaged",
        "the backward pass averages the gradient over the batch",
        _RETURN,
        "return values.detach() + (values - values.detach()).mean(0) + self.bias",
        "input_gradient weight_gradient",
    ),
    # Dominant biases, and whole models
    (
        "mirrored_under_bias",
        "the output is mirrored, and is 10⁻¹⁵ times the bias",
        _RETURN,
        "return values.flip(-1) / 1e15 + self.bias",
        "equivariance",
    ),
    (
        "model_mirrored_under_bias",
        "the model's output is mirrored, and is 10⁻¹² times its bias",
        _MODEL_RETURN,
        f"{_MODEL_RETURN}.flip(-1) / 1e12 + 1",
        "model_equivariance",
    ),
    (
        "model_pointwise",
        "the model bypasses its spectral layers",
        _MODEL_RETURN,
        "return torch.tanh(x.sum(1, keepdim=True)) + self.second.bias",
        "model_equivariance model_resolution",
    ),
    # Other grids
    (
        "norm_mismatch",
        "the two transforms are normalised differently",
        _FORWARD,
        _FORWARD.replace('"forward"', '"ortho"'),
        "grids model_resolution",
    ),
    (
        "weights_from_corner",
        "a small grid reads the weights from their corner",
        "slice(count // 2 + start, count // 2 + stop)",
        "slice(0, stop - start) if axis in self.centred_axes else slice(count // 2, count // 2 + stop)",
        "grids",
    ),
    (
        "padded_at_end",
        "resizing pads the spectrum at its end, which misplaces negative modes",
        _MAX_FREQUENCY,
        f"{_MAX_FREQUENCY}\n            out_side = min(side, out_side)",
        "resizing",
    ),
    (
        "resize_rescales",
        "resizing changes the amplitude",
        _RETURN,
        "return values * (grid[-1] / shape[-1]) + self.bias",
        "resizing",
    ),
    (
        "resize_shifts",
        "resizing shifts the output by one point",
        _RETURN,
        "return values.roll(int(shape != grid), -1) + self.bias",
        "resizing",
    ),
    (
        "resize_loses_sines",
        "downsampling keeps only cosines",
        _WRITE,
        f"{_WRITE}.real + 0j if shape[-1] < grid[-1] else mixed",
        "resizing",
    ),
    # Precision
    (
        "single_buffer",
        "the output spectrum is always complex64",
        _WRITE,
        f"{_WRITE}.to(torch.complex64).to(mixed.dtype)",
        "precision",
    ),
    (
        "half_input",
        "the input is rounded to 11 bits, as TF32 does",
        _FORWARD,
        _FORWARD.replace(
            "(x,", "(x if self.complex_data else (lambda m, e: (m * 2048).round() / 2048 * 2.0**e)(*torch.frexp(x)),"
        ),
        "precision",
    ),
    # Optional methods
    (
        "gradient_doubled",
        "the gradient is doubled on all modes but the mean",
        _FORWARD,
        _FORWARD.replace("(x,", "(x + (lambda v: v - v.detach())(x - x.mean(self.axes, keepdim=True)),"),
        "input_gradient",
    ),
    (
        "sines_frozen",
        "the imaginary parts of the weights get no gradient",
        "torch.view_as_complex(self.weight_pairs)",
        "torch.complex(self.weight_pairs[..., 0], self.weight_pairs[..., 1].detach())",
        "weight_gradient",
    ),
    (
        "bias_not_saved",
        "the bias is not a parameter, so it is not saved",
        "self.bias = nn.Parameter(",
        "self.bias = (",
        "save_load",
    ),
    (
        "cast_drops_imaginary",
        "a cast drops the imaginary parts of the weights",
        _MODULE_RETURN,
        f"{_MODULE_RETURN}\n    def cast_layer(self, layer, dtype):\n"
        "        cast = super().cast_layer(layer, dtype)\n"
        "        cast.module.weight_pairs.data[..., 1] = 0\n"
        "        return cast\n",
        "cast",
    ),
    (
        "device_differs",
        "on a GPU the output is 1% larger",
        _RETURN,
        "return values * (1 if x.is_cpu else 1.01) + self.bias",
        "cuda_device",
    ),
    (
        "compiled_unpadded",
        "the compiled layer shifts a resized output by one point",
        "module(inputs, out_shape))",
        "module(inputs, out_shape).roll(int(bool(out_shape)), -1))",
        "compile",
    ),
    (
        "convention_changed",
        "an even window loses its lowest mode",
        "start = -min(count // 2,",
        "start = -min((count - 1) // 2,",
        "conventions",
    ),
)

_DOWNSAMPLING_MUTANTS = create_mutants(
    "spectral",
    "direct",
    (
        "output_nyquist_one_sided",
        "downsampling to N points keeps the mode −N/2 and omits N/2",
        "build_waves(out_shape) if",
        "build_waves(out_shape) * (2 * modes != out_shape).all(axis=1, keepdims=True) if",
        "resizing",
    ),
)

_ADD = "np.add.at(spectrum, bins, mixed)"
_BINS = "bins = modes @ z % size"

_LATTICE_MUTANTS = (
    *create_mutants(
        "lattice",
        "binned",
        ("bin_assigned_twice", "of two colliding modes one is dropped", _ADD, "spectrum[bins] = mixed", "collisions"),
        ("product_overflows", "h·z overflows 32 bits", _BINS, "bins = (modes @ z).astype(np.int32) % size", "sums"),
        ("mask_for_modulo", "a bit mask replaces the remainder", _BINS, "bins = modes @ z & (size - 1)", "sums"),
        ("first_component_one", "z₁ is replaced by 1", _BINS, "bins = modes @ [1, *z[1:]] % size", "sums"),
        (
            "modes_sorted",
            "the modes are sorted, but not their weights",
            _BINS,
            "bins = np.unique(modes, axis=0) @ z % size",
            "sums",
        ),
        (
            "weights_transposed",
            "square weights are transposed",
            '"koi,ik->ko"',
            '"kio,ik->ko" if weights.shape[1] == weights.shape[2] else "koi,ik->ko"',
            "sums",
        ),
        ("input_overwritten", "the FFT overwrites the input", "np.fft.fft(x)", "np.fft.fft(x, out=x)", "sums"),
        (
            "fold_unconjugated",
            "a folded bin is not conjugated",
            "torch.where(is_folded, mixed.conj(), mixed)",
            "mixed",
            "layer_resizing",
        ),
        (
            "resize_keeps_bins",
            "on a finer lattice the modes keep their bins",
            "bins = self.products % size",
            "bins = self.products % self.points",
            "layer_resizing",
        ),
        (
            "upper_bins_lost",
            "complex data lose the upper half of the bins",
            "products if complex_data else products[",
            "products[",
            "layer_modes",
        ),
        (
            "mirror_assigned",
            "h and −h are both written to one bin, which doubles the gradient",
            "output[..., bins] = mixed",
            "output[..., torch.cat([bins, bins])] = torch.cat([mixed, mixed], 2)",
            "layer_input_gradient layer_weight_gradient",
        ),
        (
            "any_length",
            "an input of another length is accepted",
            "if x.shape[-1] != self.points:",
            "if False:",
            "layer_length",
        ),
        (
            "batch_reversed",
            "lattice_conv_batch reverses a batch of more than 32 samples",
            "modes, weights), x)",
            "modes, weights), x[::-1] if len(x) > 32 else x)",
            "sums",
        ),
        (
            "layer_batch_leak",
            "a thousandth of each spectrum comes from the batch's mean",
            "self.weight_pairs), spectrum)",
            "self.weight_pairs), spectrum.lerp(spectrum.mean(0), 1e-3))",
            "layer_batch",
        ),
        ("any_vector", "weights load under another z", "if state != self.z:", "if False:", "layer_save_load"),
    ),
    *create_mutants(
        "lattice",
        "direct",
        (
            "short_word",
            "k·z overflows 32 bits",
            "np.outer(np.arange(size), z)",
            "np.outer(np.arange(size), z % size).astype(np.int32)",
            "sums",
        ),
        (
            "single_points",
            "the points are rounded to float32",
            "modes @ points.T",
            "modes @ points.T.astype(np.float32)",
            "sums",
        ),
        (
            "gray_order",
            "the points are in another order",
            "np.outer(np.arange(size), z)",
            "np.outer(np.arange(size) ^ (np.arange(size) >> 1), z)",
            "sums",
        ),
    ),
)

MUTANTS = _SPECTRAL_MUTANTS + _DOWNSAMPLING_MUTANTS + _LATTICE_MUTANTS

CONTROLS = (
    SubjectMutant("control.direct_sums", "a minimal subject: direct sums in NumPy, with unsupported cases", "direct"),
    SubjectMutant(
        "control.centred_spectrum", "a torch layer with a centred spectrum, a bias and every optional method", "shifted"
    ),
    SubjectMutant("control.one_fft", "lattice convolutions by one FFT", "binned"),
    SubjectMutant(
        "control.aliasing_refused",
        "a lattice that aliases is rejected with ValueError",
        "binned",
        _ADD,
        f"if len(set(bins)) < len(bins):\n            raise ValueError('modes collide')\n        {_ADD}",
    ),
)
