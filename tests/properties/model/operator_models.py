"""Small correct models of many architectures, and faulty variants of them, for the tests of discovery."""

import itertools
import math

import torch
from torch import nn
from torch.nn import functional

WIDTH = 3


def create_weight(*shape, dtype=torch.cfloat):
    return nn.Parameter(torch.randn(shape, dtype=dtype) / WIDTH)


class Model(nn.Module):
    """`function(self, x)` as a module with the given attributes."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.function(self, x)


class Dense(nn.Module):
    """The modes -m..m-1 in 2^(d-1) blocks, or in 2^d blocks for complex data."""

    def __init__(self, dim=2, mode_count=2, is_complex=False, dtype=torch.cfloat):
        super().__init__()
        low, high = slice(mode_count), slice(-mode_count, None)
        self.dims = tuple(range(-dim, 0))
        self.is_complex = is_complex
        self.blocks = list(itertools.product(*[(low, high)] * (dim - 1), (low, high) if is_complex else (low,)))
        self.weight = create_weight(len(self.blocks), WIDTH, WIDTH, *[mode_count] * dim, dtype=dtype)

    def mix(self, spectrum, dtype=None):
        mixed = torch.zeros(spectrum.shape, dtype=dtype or spectrum.dtype)
        for block, weight in zip(self.blocks, self.weight, strict=True):
            mixed[..., *block] = torch.einsum("bi...,io...->bo...", spectrum[..., *block], weight)
        return mixed

    def forward(self, x):
        if self.is_complex:
            return torch.fft.ifftn(self.mix(torch.fft.fftn(x, dim=self.dims)), dim=self.dims)
        return torch.fft.irfftn(self.mix(torch.fft.rfftn(x, dim=self.dims)), x.shape[2:], dim=self.dims)


class Network(nn.Module):
    """A channels-last network with one block. `before` and `after` surround it."""

    def __init__(self, layer, before=None, after=None, in_channels=2):
        super().__init__()
        self.lifting = nn.Linear(in_channels, WIDTH)
        self.before = before or nn.Identity()
        self.layer = layer
        self.skip = nn.Linear(WIDTH, WIDTH)
        self.after = after or nn.Identity()
        self.projection = nn.Linear(WIDTH, 1)

    def forward(self, x):
        hidden = self.before(self.lifting(x).movedim(-1, 1))
        spectral = self.layer(hidden)
        spectral += self.skip(hidden.movedim(1, -1)).movedim(-1, 1)
        return self.projection(self.after(functional.gelu(spectral)).movedim(1, -1))


def wrap(layer, grid=(8, 8), **options):
    return Network(layer, **options), torch.randn(2, *grid, 2)


def vary_dense(function, **options):
    return Model(function, dense=Dense(**options))


def apply_per_axis(self, x):
    spectrum = torch.fft.fft(torch.fft.rfft(x).mT).mT
    return torch.fft.irfft(torch.fft.ifft(self.dense.mix(spectrum), dim=2), x.shape[-1])


def apply_factorized(self, x):
    outputs = []
    for dim, weight in zip((2, 3), self.weight, strict=True):
        spectrum = torch.fft.rfft(x, dim=dim, norm="ortho").movedim(dim, -1)[..., :3]
        mixed = torch.einsum("bink,iok->bonk", spectrum, weight).movedim(-1, dim)
        outputs.append(torch.fft.irfft(mixed, x.shape[dim], dim=dim, norm="ortho"))
    return sum(outputs)


CROSS = torch.tensor([k for k in itertools.product(range(-3, 4), range(4)) if max(1, abs(k[0])) * max(1, k[1]) <= 3])


def apply_cross(self, x):
    spectrum = torch.fft.rfft2(x).flatten(2)
    indices = CROSS[:, 0] % x.shape[2] * (x.shape[3] // 2 + 1) + CROSS[:, 1]
    mixed = torch.zeros_like(spectrum).index_add(2, indices, spectrum.index_select(2, indices) * self.weight)
    return torch.fft.irfft2(mixed.unflatten(2, (x.shape[2], -1)), x.shape[2:])


def apply_cosines_and_sines(self, x, period_offset=0):
    size = x.shape[-1]
    angles = 2 * math.pi * torch.outer(torch.arange(3), torch.arange(size)) / (size - period_offset)
    real, imaginary = x @ angles.cos().T / size, -x @ angles.sin().T / size
    mixed_real = real * self.weight[0] - imaginary * self.weight[1]
    mixed_imaginary = real * self.weight[1] + imaginary * self.weight[0]
    return mixed_real @ angles.cos() - mixed_imaginary @ angles.sin()


def apply_dft_einsum(self, x):
    tables = [torch.exp(-2j * math.pi * torch.outer(torch.arange(-2, 3), torch.arange(n)) / n) for n in x.shape[2:]]
    spectrum = torch.einsum("bcxy,kx,ly->bckl", x.cfloat(), *tables) / x.shape[2:].numel()
    return torch.einsum("bckl,kx,ly->bcxy", spectrum * self.weight, *(table.conj() for table in tables)).real


def apply_afno(self, x, rows=slice(None)):
    spectrum = torch.fft.rfft2(x, norm="ortho").movedim(1, -1)
    parts = torch.zeros(*spectrum.shape[:-1], 2 * WIDTH)
    parts[:, rows] = self.mlp(torch.cat([spectrum.real, spectrum.imag], -1)[:, rows])
    mixed = torch.complex(*functional.softshrink(parts, 0.01).chunk(2, -1)).movedim(-1, 1)
    return torch.fft.irfft2(mixed, x.shape[2:], norm="ortho") + x


def create_afno(function=apply_afno):
    return Model(function, mlp=nn.Sequential(nn.Linear(2 * WIDTH, 16), nn.ReLU(), nn.Linear(16, 2 * WIDTH)))


def resize_modes(self, x, factor):
    grid = [int(factor * size) for size in x.shape[2:]]
    spectrum = self.dense.mix(torch.fft.rfft2(x, norm="forward"))
    resized = spectrum.new_zeros(*x.shape[:2], grid[0], grid[1] // 2 + 1)
    for block in self.dense.blocks:
        resized[..., *block] = spectrum[..., *block]
    return torch.fft.irfft2(resized, grid, norm="forward")


def build_u_shaped():
    down = vary_dense(lambda self, x: resize_modes(self, x, 0.5))
    up = vary_dense(lambda self, x: resize_modes(self, x, 2))
    return wrap(nn.Sequential(down, nn.GELU(), up), (16, 16))


def build_with_u_net():
    u_net = nn.Sequential(nn.Conv2d(WIDTH, 4, 3, 2, 1), nn.ReLU(), nn.ConvTranspose2d(4, WIDTH, 4, 2, 1))
    return wrap(Model(lambda self, x: self.dense(x) + self.u_net(x), dense=Dense(), u_net=u_net))


def apply_padded(self, x):
    padding = [round(0.1 * size) for size in x.shape[2:]]
    padded = functional.pad(x, (padding[1], padding[1], padding[0], padding[0]), mode="replicate")
    return self.dense(padded)[..., padding[0] : padding[0] + x.shape[2], padding[1] : padding[1] + x.shape[3]]


def apply_cosine_transform(self, x):
    size = x.shape[-1]
    phases = torch.exp(-0.5j * math.pi * torch.arange(4) / size)
    coefficients = (torch.fft.rfft(torch.cat([x, x.flip(-1)], -1))[..., :4] * phases).real
    return torch.fft.irfft(coefficients * self.weight / phases, 2 * size)[..., :size]


class Conditioned(nn.Module):
    """The time scales the modes."""

    def __init__(self):
        super().__init__()
        self.dense = Dense()
        self.embedding = nn.Linear(1, WIDTH)

    def forward(self, x, time):
        spectrum = torch.fft.rfft2(x) * self.embedding(time[:, None]).tanh()[..., None, None]
        return torch.fft.irfft2(self.dense.mix(spectrum), x.shape[2:])


class ConjugateOmittingProduct(torch.autograd.Function):
    @staticmethod
    def forward(context, spectrum, weight):
        context.save_for_backward(spectrum, weight)
        return spectrum * weight

    @staticmethod
    def backward(context, gradient):
        spectrum, weight = context.saved_tensors
        return gradient * weight, (gradient * spectrum.conj()).sum(0)


def apply_custom_product(self, x):
    return torch.fft.irfft(ConjugateOmittingProduct.apply(torch.fft.rfft(x)[..., :3], self.weight), x.shape[-1])


def build_split():
    analysis = Model(lambda self, x: torch.fft.rfft2(x))
    mixing = vary_dense(lambda self, spectrum: self.dense.mix(spectrum))
    synthesis = Model(lambda self, arguments: torch.fft.irfft2(*arguments))
    parts = nn.ModuleList([analysis, mixing, synthesis])
    return wrap(Model(lambda self, x: self.parts[2]((self.parts[1](self.parts[0](x)), x.shape[2:])), parts=parts))


def build_patched():
    table = Model(lambda self, x: x + self.table, table=nn.Parameter(torch.randn(WIDTH, 8, 8)))
    before = nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 2, 2), table)
    return wrap(
        create_afno(), (16, 16), before=before, after=nn.Sequential(nn.Conv2d(WIDTH, 4 * WIDTH, 1), nn.PixelShuffle(2))
    )


def build_zero_weights():
    layer = Dense()
    nn.init.zeros_(layer.weight)
    return wrap(layer)


def create_complex_input():
    return torch.randn(2, WIDTH, 8, 8, dtype=torch.cfloat)


def apply_dense(self, x, transform=lambda spectrum: spectrum, dtype=None):
    return torch.fft.irfft2(self.dense.mix(transform(torch.fft.rfft2(x)), dtype), x.shape[2:]).to(x.dtype)


def rectify(spectrum):
    return torch.complex(spectrum.real.relu(), spectrum.imag.relu())


def apply_sampled_kernel(self, x):
    size = x.shape[-1]
    kernel = self.mlp(torch.arange(size)[:, None] / size).T
    return torch.fft.irfft(torch.fft.rfft(x, 2 * size) * torch.fft.rfft(kernel, 2 * size))[..., :size] / size


def create_pair_weight():
    return create_weight(2, WIDTH, 3, dtype=torch.float32)


CORRECT_MODELS = {
    "one_dimension": lambda: wrap(Dense(1, 4), (15,)),
    "three_dimensions": lambda: wrap(Dense(3), (6, 7, 8)),
    "bare_complex": lambda: (Dense(is_complex=True), create_complex_input()),
    "bare_double": lambda: (Dense(dtype=torch.cdouble), torch.randn(1, WIDTH, 9, 8, dtype=torch.float64)),
    "full_window": lambda: wrap(Dense(mode_count=4)),
    "per_axis": lambda: wrap(vary_dense(apply_per_axis)),
    "real_part": lambda: wrap(vary_dense(lambda self, x: self.dense(x).real, is_complex=True)),
    "split": build_split,
    "factorized": lambda: wrap(Model(apply_factorized, weight=create_weight(2, WIDTH, WIDTH, 3))),
    "hyperbolic_cross": lambda: wrap(Model(apply_cross, weight=create_weight(WIDTH, len(CROSS))), (10, 10)),
    "cosines_and_sines": lambda: wrap(Model(apply_cosines_and_sines, weight=create_pair_weight()), (12,)),
    "dft_einsum": lambda: wrap(Model(apply_dft_einsum, weight=create_weight(WIDTH, 5, 5))),
    "afno": lambda: wrap(create_afno()),
    "patched_afno": build_patched,
    "sampled_kernel": lambda: wrap(Model(apply_sampled_kernel, mlp=nn.Linear(1, WIDTH)), (16,)),
    "unit_modes": lambda: wrap(vary_dense(lambda self, x: apply_dense(self, x, torch.sgn))),
    "u_shaped": build_u_shaped,
    "with_u_net": build_with_u_net,
    "rounded_padding": lambda: wrap(vary_dense(apply_padded), (16, 16)),
    "group_norm": lambda: wrap(Dense(), after=nn.GroupNorm(1, WIDTH)),
    "zero_weights": build_zero_weights,
    "conditioned": lambda: (Conditioned(), (torch.randn(2, WIDTH, 8, 8), torch.rand(2))),
    "cosine_transform": lambda: wrap(Model(apply_cosine_transform, weight=create_weight(WIDTH, 4, dtype=None)), (12,)),
}

FAULTY_MODELS = {
    "conjugated": (
        "diagonal",
        lambda: (vary_dense(lambda self, x: self.dense(x).conj(), is_complex=True), create_complex_input()),
    ),
    "imaginary_part_dropped": (
        "diagonal",
        lambda: wrap(vary_dense(lambda self, x: apply_dense(self, x, lambda z: z.real + 0j))),
    ),
    "middle_axis_reversed": (
        "diagonal",
        lambda: wrap(vary_dense(lambda self, x: self.dense(x).flip(3), dim=3), (6, 6, 6)),
    ),
    "closed_period": (
        "diagonal",
        lambda: wrap(Model(lambda self, x: apply_cosines_and_sines(self, x, 1), weight=create_pair_weight()), (12,)),
    ),
    "rectified_and_reversed": (
        "diagonal",
        lambda: wrap(vary_dense(lambda self, x: apply_dense(self, x, rectify).flip(2))),
    ),
    "norm_over_points": (
        "refinement",
        lambda: wrap(Dense(), after=Model(lambda self, x: x / x.norm(dim=(2, 3), keepdim=True))),
    ),
    "transposed": ("equivariance", lambda: wrap(vary_dense(lambda self, x: self.dense(x).mT))),
    "displaced": ("grids", lambda: wrap(vary_dense(lambda self, x: self.dense(x).roll(1, -1)))),
    "overlapping_blocks": ("grids", lambda: wrap(Dense(mode_count=5), (8, 10))),
    "square_grids_only": (
        "grids",
        lambda: wrap(Dense(), before=Model(lambda self, x: x + torch.zeros(x.shape[2], x.shape[2]))),
    ),
    "afno_around_nyquist": (
        "window",
        lambda: wrap(
            create_afno(lambda self, x: apply_afno(self, x, slice(x.shape[2] // 2 - 2, x.shape[2] // 2 + 2))), (12, 12)
        ),
    ),
    "single_precision_buffer": (
        "precision",
        lambda: (
            vary_dense(lambda self, x: apply_dense(self, x, dtype=torch.cfloat), dtype=torch.cdouble),
            torch.randn(1, WIDTH, 8, 8, dtype=torch.float64),
        ),
    ),
    "custom_backward": ("adjoint", lambda: wrap(Model(apply_custom_product, weight=create_weight(WIDTH, 3)), (12,))),
    "round_trip": ("spectral_path", lambda: wrap(Model(lambda self, x: torch.fft.ifft2(torch.fft.fft2(x)).real))),
    "sum_over_points": (
        "refinement",
        lambda: wrap(Dense(), after=Model(lambda self, x: x + x.sum((2, 3), keepdim=True))),
    ),
}
"""By name, a claim that must fail and the function that builds the model."""
