"""The Picard FNO and the solvers copy no value between the host and a device inside their iterations and steps."""

import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fnocheck import impl
from fnocheck.impl.picard.samples import compute_losses

from ..test_second_device import DEVICE, aten, device  # noqa: F401

REGIME = impl.Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.25)
VARYING = impl.Varying(lambda t, x, u: torch.sin(t + x[0]) * u / 2)

pytestmark = pytest.mark.usefixtures("device")


class TransferCounter(TorchDispatchMode):
    """Counts the operations that read a value on the host or copy a tensor between devices."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        is_read = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if operation is aten.index.Tensor:
            is_read = any(index is not None and (index.dtype == torch.bool or index.is_cpu) for index in args[1])
        self.count += bool(is_read) or (operation is aten._to_copy.default and result.device != args[0].device)
        return result


def count_transfers(function):
    """Return the transfers of a second call, when the tables are cached."""
    function()
    with TransferCounter() as counter:
        function()
    return counter.count


def simulate_capture(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: tensor.device == DEVICE), raising=False)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)


def create_model(operator, nonlinearity=None):
    model = impl.PicardFNO(operator, REGIME, cutoff=2, depth=3, steps=2, taper="fejer", nonlinearity=nonlinearity)
    return model.to(DEVICE)


@pytest.mark.parametrize("nonlinearity", [None, VARYING])
def test_forward_pass_reads_one_value_and_none_during_a_capture(nonlinearity, monkeypatch):
    model = create_model(impl.Torus(), nonlinearity)
    u0 = torch.zeros(2, 8, device=DEVICE)
    assert count_transfers(lambda: model(u0)) == 1
    simulate_capture(monkeypatch)
    assert count_transfers(lambda: model(u0)) == 0
    assert count_transfers(lambda: model.rollout(u0, 2)) == 0


@pytest.mark.parametrize(("operator", "block_count"), [(impl.Torus(2), 1), (impl.Rectangle(), 2), (impl.Interval(), 1)])
def test_loss_and_gradient_need_no_transfer_during_a_capture(operator, block_count, monkeypatch):
    model = create_model(operator)
    t = torch.full((2, 3), 0.1, device=DEVICE)
    x = torch.ones(2, 3, operator.dim, device=DEVICE)
    samples = impl.Samples(torch.zeros(2, *[8] * operator.dim, device=DEVICE), x, t, t)
    simulate_capture(monkeypatch)
    assert count_transfers(lambda: compute_losses(model, samples, block_count).sum().backward()) == 0


@pytest.mark.parametrize(("value", "position", "time"), [(0.6, 1, 0.1), (0.1, -1, 0.1), (0.1, 1, 0.3), (0.1, 1, -1)])
def test_invalid_input_gives_nan_in_its_sample_during_a_capture(value, position, time, monkeypatch):
    model = create_model(impl.Rectangle())
    u0, x, t = (torch.tensor(rows, device=DEVICE) for rows in ([0.1, value], [1.0, position], [0.1, time]))
    simulate_capture(monkeypatch)
    valid, invalid = model.query(u0[:, None].expand(2, 8), x[:, None, None], t[:, None]).detach().cpu()
    assert math.isfinite(valid)
    assert math.isnan(invalid)


@pytest.mark.parametrize("reaction", [torch.sin, VARYING])
def test_transfers_of_integrate_do_not_grow_with_the_steps(reaction):
    u0 = torch.ones(8, device=DEVICE)
    assert count_transfers(lambda: impl.integrate(impl.Torus(), reaction, u0, 1, steps=1)) == count_transfers(
        lambda: impl.integrate(impl.Torus(), reaction, u0, 1, steps=3)
    )
