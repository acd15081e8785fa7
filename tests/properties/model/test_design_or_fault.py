"""Pairs of similar models, of which one has a design and the other a fault, for the law that must tell them apart."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from fnocheck import CLAIMS, Status, run_claim
from fnocheck.impl import Grid, GridDomain, GridFNO, PicardFNO, Regime, Symmetry, Torus, box

from .operator_models import WIDTH, Dense, Model, create_complex_input, create_weight, resize_modes, vary_dense, wrap
from .test_operator_laws import assert_script_fails, create_subject, get_advice


def apply_clipped(self, x):
    """Use the first rows of both weight blocks on a coarse grid, which moves the negative block."""
    count = min(4, x.shape[2] // 2, x.shape[3] // 2)
    spectrum = torch.fft.rfft2(x)
    mixed = torch.zeros_like(spectrum)
    for rows, weight in zip((slice(count), slice(-count, None)), self.weight, strict=True):
        mixed[..., rows, :count] = spectrum[..., rows, :count] * weight[..., :count, :count]
    return torch.fft.irfft2(mixed, x.shape[2:])


def build_clipped(grid):
    return wrap(Model(apply_clipped, weight=create_weight(2, WIDTH, 4, 4)), grid)


def build_dense(edit_layer, grid=(8, 8), **options):
    layer = Dense(**options)
    edit_layer(layer)
    return wrap(layer, grid)


def remove_last_block(layer):
    layer.blocks.pop()
    layer.weight = nn.Parameter(layer.weight.data[:-1])


def overwrite_first_block(layer):
    layer.blocks[0] = layer.blocks[1]


def unregister_weight(layer):
    weight = layer.weight.data
    del layer.weight
    layer.weight = weight


def build_padded(get_padding):
    def apply(self, x):
        size = x.shape[-1]
        return self.dense(functional.pad(x, (0, get_padding(size))))[..., :size]

    return wrap(vary_dense(apply, dim=1), (16,))


def build_with_reflections():
    domain = GridDomain(padding=(0.25,), offsets=(0.5,), symmetries=(Symmetry((0,)),))
    return GridFNO(box(1, 2), Grid([12]), domain, widths=(4, 4)), torch.randn(2, 1, 12)


def build_reversed_input():
    def apply(self, x):
        return self.dense(torch.cat([x.flip(-1), torch.linspace(0, 1, x.shape[-1]).expand(len(x), 1, -1)], 1))

    return vary_dense(apply, dim=1), torch.randn(2, WIDTH - 1, 8)


def build_picard():
    model = PicardFNO(Torus(), Regime(radius=0.25, bound=1, lipschitz=2, horizon=1 / 16), cutoff=2, depth=2, steps=8)
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    return model, torch.rand(1, 66) / 4


def smooth_in_numpy(x):
    return torch.from_numpy(np.fft.irfft(np.fft.rfft(x.detach().numpy())[..., :3], x.shape[-1]))


def build_bare(function, example_shape=(2, WIDTH, 8), dtype=torch.float32, **options):
    return vary_dense(function, **{"dim": 1} | options), torch.randn(example_shape, dtype=dtype)


def apply_recurrent(self, x):
    states = [torch.zeros_like(x[0])]
    for frame in x:
        states.append(self.dense(frame + states[-1]))
    return torch.stack(states[1:])


def apply_best_expert(self, x):
    scores = self.router(x.mean(-1))
    gates = scores.softmax(-1) * (scores == scores.amax(-1, keepdim=True))
    return sum(gates[:, index, None, None] * expert(x) for index, expert in enumerate(self.experts))


def build_routed():
    experts = nn.ModuleList(Dense(1) for _ in range(3))
    return Model(apply_best_expert, router=nn.Linear(WIDTH, 3), experts=experts), torch.randn(2, WIDTH, 8)


class OptionallyConditioned(nn.Module):
    def __init__(self, layer_count):
        super().__init__()
        self.embedding = nn.Linear(1, WIDTH)
        self.layers = nn.ModuleList(Dense(1) for _ in range(layer_count))

    def forward(self, x, time=None):
        if time is not None:
            x = x + self.embedding(time)[..., None]
        return self.layers[0](x)


def build_fixed_output(norm):
    def apply(self, x):
        return torch.fft.irfft(self.dense.mix(torch.fft.rfft(x, norm=norm)), 16, norm=norm)

    return build_bare(apply, (2, WIDTH, 16))


def apply_to_parts(self, x, second_part):
    return torch.complex(self.dense(x.real), self.dense(getattr(x, second_part)))


DESIGNS = {
    "clipped_window": ("grids", Status.PASS, lambda: build_clipped((12, 12))),
    "real_weights": (
        "grids",
        Status.PASS,
        lambda: build_dense(lambda layer: layer.weight.data.imag.zero_(), mode_count=4, grid=(12, 12)),
    ),
    "fixed_output_grid": ("grids", Status.PASS, lambda: build_fixed_output("forward")),
    "upsampling": (
        "resizing",
        Status.PASS,
        lambda: build_bare(lambda self, x: resize_modes(self, x, 2), (1, WIDTH, 12, 12), dim=2, mode_count=4),
    ),
    "narrow_window": ("window", Status.PASS, lambda: wrap(Dense(3), (6, 6, 6))),
    "small_fraction": ("period", Status.PASS, lambda: build_padded(lambda size: math.ceil(size / 64))),
    "padding_to_multiple": ("period", Status.UNSUPPORTED, lambda: build_padded(lambda size: -size % 64)),
    "rotated": (
        "period",
        Status.PASS,
        lambda: wrap(vary_dense(lambda self, x: self.dense(x.rot90(1, (2, 3))).rot90(-1, (2, 3)))),
    ),
    "mean_over_reflections": ("block_equivariance", Status.PASS, build_with_reflections),
    "table_on_reshaped_field": ("block_equivariance", Status.PASS, build_picard),
    "numpy_transform": ("spectral_path", Status.UNSUPPORTED, lambda: (smooth_in_numpy, torch.randn(2, 1, 8))),
    "inactive_output": (
        "spectral_path",
        Status.UNSUPPORTED,
        lambda: build_bare(lambda self, x: (self.dense(x) - 100).relu()),
    ),
    "both_parts": (
        "channels",
        Status.PASS,
        lambda: build_bare(lambda self, x: apply_to_parts(self, x, "imag"), dtype=torch.cfloat),
    ),
    "time_on_axis_0": ("batch", Status.UNSUPPORTED, lambda: build_bare(apply_recurrent, (3, 2, WIDTH, 8))),
    "routed_experts": ("usage", Status.PASS, build_routed),
    "optional_argument": ("usage", Status.UNSUPPORTED, lambda: (OptionallyConditioned(1), torch.randn(2, WIDTH, 8))),
    "detached_statistics": (
        "gradient",
        Status.PASS,
        lambda: build_bare(lambda self, x: self.dense(x / x.detach().std(-1, keepdim=True)), (2, WIDTH, 16)),
    ),
}
"""By name, a law, its status and the function that builds the model."""

FAULTS = {
    "window_clipped_on_example": ("grids", "has the weights that mode", lambda: build_clipped((6, 6))),
    "unscaled_fixed_output_grid": ("grids", "times the gain", lambda: build_fixed_output("backward")),
    "narrow_window_without_negative_modes": ("window", "not symmetric", lambda: build_dense(remove_last_block)),
    "narrow_window_without_corner": (
        "window",
        "not symmetric",
        lambda: build_dense(remove_last_block, (6, 6, 6), dim=3),
    ),
    "capped_padding": ("period", "8 points on both", lambda: build_padded(lambda size: min(size // 4, 8))),
    "padding_to_fixed_size": ("period", "and then 0", lambda: build_padded(lambda size: max(0, 64 - size))),
    "reversed_input": ("block_equivariance", "after flip", build_reversed_input),
    "real_part_twice": (
        "channels",
        "only the real",
        lambda: build_bare(lambda self, x: apply_to_parts(self, x, "real"), dtype=torch.cfloat),
    ),
    "real_output": (
        "channels",
        "a complex field to a real one",
        lambda: (vary_dense(lambda self, x: self.dense(x).real, is_complex=True), create_complex_input()),
    ),
    "first_sample_leaks": (
        "batch",
        "changes by",
        lambda: build_bare(lambda self, x: self.dense((x + x[:1]).flatten(0, 1)).view(x.shape), (3, 2, WIDTH, 8)),
    ),
    "unused_weight_block": ("usage", "layer.weight[0]", lambda: build_dense(overwrite_first_block)),
    "optional_argument_and_unused_layer": (
        "usage",
        "does not depend on 'layers.1.weight'",
        lambda: (OptionallyConditioned(2), torch.randn(2, WIDTH, 8)),
    ),
    "plain_tensor": ("serialization", "random weights 'layer.weight'", lambda: build_dense(unregister_weight)),
}
"""By name, a law, a part of its message and the function that builds the model."""


@pytest.mark.parametrize("name", DESIGNS)
def test_design_is_no_fault(name):
    law, expected_status, build_model = DESIGNS[name]
    evidence = run_claim(CLAIMS[f"model.{law}"], create_subject(build_model))
    assert evidence.status == expected_status, evidence.message


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_reported_with_a_script(name):
    law, expected_text, build_model = FAULTS[name]
    subject = create_subject(build_model)
    evidence = run_claim(CLAIMS[f"model.{law}"], subject)
    assert evidence.status == Status.FAIL
    assert expected_text in evidence.message
    with torch.enable_grad():  # restores the mode
        assert_script_fails(evidence.runs[0].findings[0].script, subject)


def test_advice_names_the_weights_that_move_on_a_coarse_grid():
    (advice,) = get_advice(create_subject(lambda: build_clipped((12, 12))), "coarse_grid")
    assert "on 7×7 points" in advice.message


def test_advice_names_the_weights_of_a_repeated_layer():
    (advice,) = get_advice(create_subject(lambda: wrap(nn.Sequential(*[Dense(1)] * 3), (8,))), "shared_weights")
    assert (advice.module, advice.value) == ("layer.0", 3)
    assert get_advice(create_subject(lambda: wrap(nn.Sequential(Dense(1), Dense(1)), (8,))), "shared_weights") == []
