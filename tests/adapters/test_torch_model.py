"""`TorchModel` accepts the callables that torch users have, infers their layout, and leaves the originals unchanged."""

import copy
import functools
import random
import threading
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

from fnocheck import CLAIMS, Status, run_claim
from fnocheck.adapters.models.torch_model import TorchModel
from fnocheck.properties.families import Family
from fnocheck.properties.mutants.baseline_subjects.fno import Fno

LAWS = [claim for claim in CLAIMS.values() if claim.family == Family.MODEL_LAWS and claim.id != "model.compile"]
SHAPE = (2, 2, 8, 8)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def filter_modes(x, axes):
    spectrum = torch.fft.fftn(x, dim=axes)
    filtered = torch.fft.ifftn(
        spectrum * torch.fft.fftfreq(x.shape[axes[0]]).cos().reshape(-1, *[1] * (x.ndim - 1 - axes[0])), dim=axes
    )
    return filtered if x.is_complex() else filtered.real


class Filter(nn.Module):
    """Filters along `axes`, and mixes the channels on `channel_axis`."""

    def __init__(self, axes, channel_axis=None, channel_count=1, dtype=None):
        super().__init__()
        self.axes = axes
        self.channel_axis = channel_axis
        self.linear = nn.Linear(channel_count, channel_count, dtype=dtype)

    def forward(self, x):
        x = filter_modes(x, self.axes)
        if self.channel_axis is None:
            return self.linear(x[..., None])[..., 0]
        return self.linear(x.movedim(self.channel_axis, -1)).movedim(-1, self.channel_axis)


@dataclass(frozen=True)
class State:
    field: torch.Tensor
    name: str = "state"


class Conditioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.fno = Fno()
        self.embedding = nn.Embedding(3, 2)

    def forward(self, state, label, mask, time_step, offsets, scale=1.0):
        field = state.field + self.embedding(label)[..., None, None] + offsets[:, None, None]
        output = self.fno(field) * mask * time_step.reshape(-1, 1, 1, 1) * scale
        return {"state": State(output), "loss": output.square().mean()}


class Uncopyable(Fno):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()
        self.fft = torch.fft
        self.last_bias = 2 * self.lifting.bias
        self.extra = nn.Conv2d(1, 1, 1)
        self.finish = lambda x: self.extra(x)

    def forward(self, field):
        return self.finish(super().forward(field))


class Checkpointed(Fno):
    def forward(self, field):
        return torch.utils.checkpoint.checkpoint(super().forward, field.float(), use_reentrant=False)


def create_modified_fno(**layers):
    model = Fno()
    for name, layer in layers.items():
        setattr(model, name, layer)
    return model


def create_closure():
    model = Fno()
    return lambda field: 2 * model(field)


def create_conditioned_example():
    mask = torch.rand(2, 1, 8, 8) > 0.3
    arguments = {"label": torch.tensor([0, 2]), "mask": mask, "time_step": torch.rand(2), "offsets": torch.rand(2)}
    return {"state": State(torch.randn(SHAPE)), **arguments, "scale": 0.5}


CORRECT_MODELS = {
    "dropout": lambda: create_modified_fno(
        projection=nn.Sequential(nn.Dropout(), nn.BatchNorm2d(4), nn.Conv2d(4, 1, 1))
    ),
    "weight_norm": lambda: create_modified_fno(lifting=nn.utils.parametrizations.weight_norm(nn.Conv2d(2, 4, 1))),
    "spectral_norm": lambda: create_modified_fno(lifting=nn.utils.spectral_norm(nn.Conv2d(2, 4, 1))),
    "lazy": lambda: create_modified_fno(lifting=nn.LazyConv2d(4, 1)),
    "threshold": lambda: create_modified_fno(
        projection=nn.Sequential(nn.Conv2d(4, 4, 1), nn.Softshrink(3), nn.Conv2d(4, 1, 1))
    ),
    "frozen": lambda: Fno().requires_grad_(False),
    "uncopyable": Uncopyable,
    "checkpointed": Checkpointed,
    "data_parallel": lambda: nn.DataParallel(Fno()),
    "compiled": lambda: torch.compile(Fno()),
    "closure": create_closure,
    "method": lambda: Fno().forward,
    "partial": lambda: functools.partial(lambda model, field: model(field), Fno()),
}

CORRECT_PAIRS = {
    "conditioned": lambda: (Conditioned(), create_conditioned_example()),
    "numpy": lambda: (Fno(), np.ones(SHAPE)),
    "zeros": lambda: (Fno(), torch.zeros(1, 2, 8, 8)),
    "float64": lambda: (Filter((2,), 1, 2).double(), torch.randn(3, 2, 9, dtype=torch.float64)),
    "half": lambda: (Filter((1,), 2, 2).bfloat16(), torch.randn(1, 9, 2).bfloat16()),
    "complex": lambda: (Filter((2, 3, 4), 1, 2, torch.cfloat), torch.randn(1, 2, 4, 5, 6, dtype=torch.cfloat)),
    "unbatched": lambda: (Filter((1, 2), 0, 3), torch.randn(3, 8, 8)),
}


def find_problems(subject):
    results = [run_claim(claim, subject) for claim in LAWS]
    assert sum(result.status == Status.PASS for result in results) >= 8, [result.message for result in results]
    accepted = (Status.PASS, Status.UNSUPPORTED, Status.NOT_RUN)
    return {result.id: result.message for result in results if result.status not in accepted}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", CORRECT_MODELS)
def test_correct_callable_satisfies_the_laws(name):
    assert find_problems(TorchModel(CORRECT_MODELS[name](), torch.randn(SHAPE))) == {}


@pytest.mark.parametrize("name", CORRECT_PAIRS)
def test_correct_model_satisfies_the_laws_on_its_example(name):
    assert find_problems(TorchModel(*CORRECT_PAIRS[name]())) == {}


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_model_example_and_random_states_are_unchanged(is_wrapped):
    model = CORRECT_MODELS["dropout"]()
    model.register_forward_pre_hook(lambda module, arguments: arguments[0].mul_(2))
    example = torch.randn(SHAPE)
    model(example.clone()).sum().backward()

    def read_state():
        gradients = [parameter.grad for parameter in model.parameters()]
        numbers = [module.training for module in model.modules()], random.getstate()[1], np.random.get_state()[1:3]
        return model.state_dict(), gradients, example, torch.get_rng_state(), numbers

    expected = copy.deepcopy(read_state())
    subject = TorchModel((lambda field: model(field)) if is_wrapped else model, example)
    assert "model.input" in find_problems(subject)
    torch.testing.assert_close(read_state(), expected, rtol=0, atol=0)
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize(
    ("shape", "axes", "channel_axis", "batch_axis"),
    [
        ((8, 8, 8, 8), (2, 3), 1, 0),
        ((8, 8, 8, 8), (1, 2), 3, 0),
        ((1, 1, 8), (2,), 1, 0),
        ((3, 8, 8), (1, 2), None, 0),
        ((3, 8, 8), (1, 2), 0, None),
        ((8, 8, 2), (0, 1), 2, None),
        ((8,), (0,), None, None),
        ((2, 5, 3, 8, 6), (3, 4), 2, 0),
        ((1, 2, 4, 4, 4, 4), (2, 3, 4, 5), 1, 0),
    ],
)
def test_layout_is_inferred(shape, axes, channel_axis, batch_axis):
    channel_count = 1 if channel_axis is None else shape[channel_axis]
    layout = TorchModel(Filter(axes, channel_axis, channel_count), torch.randn(shape)).layout
    assert (layout.field.batch_axis, layout.field.spatial_axes) == (batch_axis, axes)
    assert (layout.outputs[0].batch_axis, layout.outputs[0].spatial_axes) == (batch_axis, axes)


class GridRecorder(nn.Module):
    """Filters along `axes`, and appends the shape of each input to `shapes`, which its copies share."""

    def __init__(self, axes, shapes, min_size=0):
        super().__init__()
        self.axes = axes
        self.record_shape = shapes.append
        self.min_size = min_size

    def forward(self, x):
        self.record_shape(tuple(x.shape))
        if x.shape[-1] < self.min_size:
            raise ValueError("the grid is too small")
        return filter_modes(x, self.axes)


@pytest.mark.parametrize(
    ("shape", "axes", "min_size", "traced_shapes"),
    [
        ((4, 1, 256, 128), (2, 3), 0, [(2, 1, 128, 64)]),
        ((4, 1, 256, 128), (2, 3), 128, [(2, 1, 128, 64), (2, 1, 256, 128)]),
        ((4, 128, 256), (2,), 0, [(2, 64, 128), (2, 128, 256)]),
        ((256, 128, 1), (0, 1), 0, [(2, 128, 1), (256, 128, 1)]),
    ],
    ids=["subsampled", "rejected grid", "untransformed axis", "no batch axis"],
)
def test_large_example_runs_once_and_is_reduced_for_its_trace(shape, axes, min_size, traced_shapes):
    shapes = []
    subject = TorchModel(GridRecorder(axes, shapes, min_size), torch.randn(shape))
    subject.run_model(subject.example_inputs)
    assert subject.layout.field.spatial_axes == axes
    assert shapes[: 1 + len(traced_shapes)] == [shape, *traced_shapes]
    assert shapes.count(shape) == 1 + traced_shapes.count(shape)


def test_conditioning_inputs_follow_the_batch_and_the_grid():
    subject = TorchModel(Conditioned(), create_conditioned_example())
    inputs = subject.create_inputs(3, (6, 10))
    assert [array.shape for array in inputs] == [(3, 2, 6, 10), (3,), (3, 1, 6, 10), (3,), (2,)]
    assert [array.dtype for array in inputs] == [array.dtype for array in subject.example_inputs]
    assert [output.shape for output in subject.run_model(inputs)] == [(3, 1, 6, 10), ()]


@pytest.mark.parametrize(
    "create_nodes",
    [
        lambda size: np.arange(size) / size,
        lambda size: np.linspace(-1, 1, size),
        lambda size: (np.arange(size) + 0.5) / size,
    ],
)
def test_inputs_keep_coordinates_and_ranges(create_nodes):
    example = 2 + torch.rand(2, 2, 8, 8)
    example[:, 1] = torch.tensor(create_nodes(8))
    (field,) = TorchModel(Fno(), example).create_inputs(3, (6, 13))
    np.testing.assert_allclose(field[:, 1], np.broadcast_to(create_nodes(13), (3, 6, 13)), atol=1e-6)
    assert 2 <= field[:, 0].min() < field[:, 0].max() <= 3


def test_smooth_inputs_are_one_function_on_every_grid():
    subject = TorchModel(Fno(), torch.randn(SHAPE))
    (coarse,) = subject.create_inputs(1, (6, 7), smooth=True)
    (fine,) = subject.create_inputs(3, (12, 21), smooth=True)
    np.testing.assert_allclose(fine[:1, :, ::2, ::3], coarse, atol=1e-5)
    assert coarse.std() > 0.1


@pytest.mark.parametrize(
    ("model", "example", "message"), [(3, torch.ones(2), "model must be"), (Fno(), (1.0, None), "example_input must")]
)
def test_invalid_argument_is_named(model, example, message):
    with pytest.raises(ValueError, match=message):
        TorchModel(model, example)


@pytest.mark.xdist_group("cuda")
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("model_device", "device"), [("cuda", None), ("cpu", "cuda")])
def test_model_on_cuda_satisfies_the_laws(model_device, device):
    subject = TorchModel(CORRECT_MODELS["dropout"]().to(model_device), torch.randn(SHAPE).to(model_device), device)
    random_state = torch.cuda.get_rng_state()
    assert find_problems(subject) == {}
    assert run_claim(CLAIMS["model.device"], subject).status == Status.PASS
    assert torch.equal(torch.cuda.get_rng_state(), random_state)
