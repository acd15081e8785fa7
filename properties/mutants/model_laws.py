"""Models that violate one law of a whole model, and correct designs that resemble them."""

from textwrap import dedent, indent

from .subject_mutant import SubjectMutant, create_mutants

_MODEL_TEXT = """
    def forward(self, field: Tensor) -> Tensor:
        hidden = self.lifting(field)
"""
_MIXING = 'return torch.einsum("bixy,ioxy->boxy", modes, weight)'
_BLOCK_LIST = "nn.ModuleList([Block(), Block()])"
_ACTIVATION = "return functional.gelu(self.spectral(x) + self.skip(x))"
_FFT = "spectrum = torch.fft.rfft2(x)"


def _edit_model(forward: str, constructor: str = "") -> tuple[str, str]:
    """Return the edit that appends `constructor` to `Fno.__init__`, and runs `forward` after the lifting."""
    constructor, forward = (indent(dedent(text).strip() + "\n", 8 * " ") for text in (constructor, forward))
    return _MODEL_TEXT, constructor + _MODEL_TEXT + forward


def _edit_body(old: str, new: str) -> tuple[str, str]:
    """Return the edit that replaces the statement `old` of a method by the lines `new`."""
    return old, indent(dedent(new).strip(), 8 * " ").lstrip()


def _create_custom_product(weight_gradient: str) -> tuple[str, str]:
    return _edit_body(
        _MIXING,
        f"""
        class Product(torch.autograd.Function):
            @staticmethod
            def forward(context, modes, weight):
                context.save_for_backward(modes, weight)
                return torch.einsum("bixy,ioxy->boxy", modes, weight)

            @staticmethod
            def backward(context, gradient):
                modes, weight = context.saved_tensors
                return torch.einsum("boxy,ioxy->bixy", gradient, weight.conj()), {weight_gradient}

        return Product.apply(modes, weight)
        """,
    )


def _create_cached_gain(key: str) -> tuple[str, str]:
    forward = f"""
        key = {key}
        if key not in self.gains:
            self.gains[key] = torch.tensor(1 / field.shape[-1])
        hidden = hidden * self.gains[key] * field.shape[-1]
        """
    return _edit_model(forward, "self.gains = {}")


def _create_uncast_transform(argument: str) -> tuple[str, str]:
    return _edit_body(
        _FFT, f"with torch.autocast(x.device.type, enabled=False):\n    spectrum = torch.fft.rfft2({argument})"
    )


MUTANTS = create_mutants(
    "model",
    "fno",
    ("batch_mean", "subtracts the mean of the batch", *_edit_model("hidden = hidden - hidden.mean()"), "batch"),
    ("batch_leak", "adds 1e-7 of the batch's mean", *_edit_model("hidden = hidden + 1e-7 * hidden.mean(0)"), "batch"),
    ("batch_squeeze", "squeezes a batch of one", "return output\n", "return output.squeeze()\n", "batch"),
    (
        "batch_size_fixed",
        "reshapes to the example's batch size",
        *_edit_model("hidden = hidden.view(2, WIDTH, *field.shape[2:])"),
        "batch",
    ),
    ("input_scaled", "normalises its input in place", "self.lifting(field)", "self.lifting(field.mul_(2))", "input"),
    (
        "input_data",
        "writes through `.data` in training",
        *_edit_model("if self.training:\n    field.data += 1"),
        "input",
    ),
    (
        "dropout_on",
        "applies dropout in evaluation mode",
        *_edit_model("hidden = functional.dropout(hidden, 0.1)"),
        "determinism",
    ),
    (
        "rare_drop_path",
        "drops a sample with probability 0.05 in evaluation mode",
        *_edit_model("hidden = hidden * (torch.rand(len(field), 1, 1, 1, device=field.device) > 0.05)"),
        "determinism",
    ),
    ("stale_cache", "keys a cache by the half spectrum's width", *_create_cached_gain("field.shape[-1] // 2"), "state"),
    (
        "running_mean",
        "updates a buffer in evaluation mode",
        *_edit_model("self.mean.lerp_(hidden.detach().mean(), 0.1)", 'self.register_buffer("mean", torch.zeros(()))'),
        "state",
    ),
    (
        "output_buffer",
        "returns a buffer that the next call overwrites",
        *_edit_body(
            "return output\n",
            """
            if self.training or getattr(self, "buffer", field).shape != output.shape:
                self.buffer = output
                return output
            return self.buffer.copy_(output)
            """,
        ),
        "state",
    ),
    (
        "growing_list",
        "keeps each activation",
        *_edit_model("self.history.append(hidden)", "self.history = []"),
        "state",
    ),
    ("plain_list", "holds its blocks in a plain list", _BLOCK_LIST, "[Block(), Block()]", "registration"),
    (
        "lost_parameter",
        "scales a Parameter in its constructor",
        *_edit_model("hidden = hidden * self.gain", "self.gain = 0.5 * nn.Parameter(torch.ones(()))"),
        "registration",
    ),
    (
        "skipped_block",
        "calls its first block twice",
        "hidden = block(hidden)",
        "hidden = self.blocks[0](hidden)",
        "usage",
    ),
    (
        "overwritten_modes",
        "assigns both weight blocks to the same modes",
        "mixed[negative] =",
        "mixed[positive] =",
        "usage",
    ),
    (
        "real_weight",
        "drops the imaginary part of a weight",
        "], self.negative_weight)",
        "], self.negative_weight.real + 0j)",
        "usage",
    ),
    (
        "weight_data",
        "reads a weight through `.data`",
        "], self.negative_weight)",
        "], self.negative_weight.data)",
        "gradient",
    ),
    (
        "weak_detached_path",
        "detaches the input of a path that the skip path dominates",
        _ACTIVATION,
        "return functional.gelu(1e-3 * self.spectral(x.detach()) + self.skip(x))",
        "gradient",
    ),
    ("input_detached", "detaches its input", "self.lifting(field)", "self.lifting(field.detach())", "gradient"),
    (
        "missing_conjugate",
        "omits a conjugate in a custom backward pass",
        *_create_custom_product('torch.einsum("bixy,boxy->ioxy", modes, gradient)'),
        "gradient",
    ),
    (
        "repeated_index",
        "assigns one mode twice, which doubles its gradient",
        *_edit_body(
            "y: Tensor = torch.fft.irfft2(mixed, s=grid)",
            """
            rows, columns = [1, 1], [2, 2]
            mixed[..., rows, columns] = mixed[..., rows, columns]
            y = torch.fft.irfft2(mixed, s=grid)
            """,
        ),
        "gradient",
    ),
    (
        "gated_detach",
        "detaches a path behind a gate of zero",
        *_edit_model(
            "hidden = hidden + self.gate * hidden.detach().sin()", "self.gate = nn.Parameter(torch.zeros(()))"
        ),
        "gradient",
    ),
    (
        "saved_tensor_modified",
        "writes into a tensor that the backward pass needs",
        *_edit_model("hidden = hidden.tanh()\nhidden += 1"),
        "training",
    ),
    (
        "infinite_slope",
        "takes the square root of a zero",
        *_edit_model("hidden = (hidden * (hidden > 0)).sqrt()"),
        "training",
    ),
    (
        "unsaved_constant",
        "keeps a random constant out of its state dict",
        *_edit_model("hidden = hidden * self.gain.to(hidden)", "self.gain = torch.rand(WIDTH, 1, 1)"),
        "serialization",
    ),
    (
        "stale_weight_cache",
        "caches a function of its weights across load_state_dict",
        *_edit_model(
            """
            if self.training or self.gain is None:
                self.gain = self.lifting.bias.square().sum()
            hidden = hidden * self.gain
            """,
            "self.gain = None",
        ),
        "serialization",
    ),
    (
        "precision_epsilon",
        "regularises with a root of the dtype's epsilon",
        *_edit_model("hidden = hidden / (hidden.abs() + torch.finfo(hidden.dtype).eps ** 0.25)"),
        "cast",
    ),
    ("uncast_fft", "disables autocast around its FFT without a cast", *_create_uncast_transform("x"), "autocast"),
    (
        "cpu_constant",
        "creates a tensor on the CPU",
        *_edit_model("hidden = hidden * torch.ones(WIDTH, 1, 1)"),
        "device",
    ),
    (
        "compiled_branch",
        "takes another branch when compiled",
        *_edit_model("hidden = 1.01 * hidden if torch.compiler.is_compiling() else hidden"),
        "compile inductor",
    ),
)

CONTROLS = tuple(
    SubjectMutant(f"control.model_{name}", description, "fno", *edit)
    for name, description, edit in (
        ("plain", "an FNO with the first published spectral layer", ("", "")),
        (
            "normalised",
            "has dropout and batch normalisation, and an instance norm that cancels a bias",
            _edit_model(
                "hidden = self.norm(functional.instance_norm(hidden))",
                "self.norm = nn.Sequential(nn.Dropout(0.3), nn.BatchNorm2d(WIDTH))",
            ),
        ),
        (
            "gated",
            "has ReLU kinks, a gate of zero, a frozen weight, a constant tensor and a shared block",
            _edit_model(
                "hidden = hidden + self.gate * self.branch(hidden).relu() * self.gain.to(hidden)",
                """
                self.gate = nn.Parameter(torch.zeros(()))
                self.branch = nn.Conv2d(WIDTH, WIDTH, 1)
                self.gain = torch.linspace(1, 2, WIDTH)[:, None, None]
                self.lifting.weight.requires_grad_(False)
                self.blocks[1] = self.blocks[0]
                """,
            ),
        ),
        ("cached", "keys a cache by the grid", _create_cached_gain("field.shape[-2:]")),
        (
            "custom_backward",
            "has a custom backward pass",
            _create_custom_product('torch.einsum("bixy,boxy->ioxy", modes.conj(), gradient)'),
        ),
        ("cast_fft", "casts the input of its FFT to float32", _create_uncast_transform("x.float()")),
    )
)
