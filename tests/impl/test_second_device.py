"""The models on a device that is not the CPU, for machines that have no GPU.

The device is simulated: its tensors keep their values on the CPU, and an operation that mixes them with CPU
tensors raises, as it does on CUDA. This finds a table that was left on the CPU. It says nothing about cuFFT.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch._dynamo.trace_rules import get_torch_obj_rule_map
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

from fnocheck.impl import caching
from fnocheck.properties import CLAIMS, BuiltIn, Status, run_claim
from fnocheck.properties.engine.interface import uses_public_protocol

DEVICE = torch.device("meta")
aten = torch.ops.aten

LONG_INTEGRATIONS = {
    "picard.operators_solver",
    "picard.dissipative",
    "picard.defocusing",
    "picard.identification",
    "picard.misfit_causes",
}
"""They repeat the time steps of `picard.solver` and `picard.shooting` with other operators and reactions."""

NOT_SIMULATED = {
    "lattice.argument_ranges",  # creates tensors without values on the device whose name the simulation takes
    "picard.cached_tensors",  # requires plain tensors, and the simulation's are a subclass
}


class SimulatedTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        # A view of an ordinary tensor is ordinary in inference mode too.
        with torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext():
            tensor = cls._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device=DEVICE, **layout)
        tensor.cpu_values = values.resolve_conj().resolve_neg()
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise AssertionError("the mode handles every operation")

    def numpy(self, force=False):
        return self.cpu_values.numpy(force=force)


def map_tensors(function, value):
    """Like `tree_map_only`, which is several times slower. An operator's arguments nest only in lists and tuples."""
    if isinstance(value, torch.Tensor):
        return function(value)
    return type(value)([map_tensors(function, item) for item in value]) if isinstance(value, list | tuple) else value


class Simulated(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if torch.is_inference_mode_enabled():  # autograd no longer decomposes composite operations, such as `to`
            with self:
                if (result := operation.decompose(*args, **(kwargs or {}))) is not NotImplemented:
                    return result
        on_device = on_cpu = False

        def unwrap_tensor(tensor):
            nonlocal on_device, on_cpu
            if isinstance(tensor, SimulatedTensor):
                on_device = True
                return tensor.cpu_values
            on_cpu = on_cpu or tensor.ndim > 0
            return tensor

        cpu_args = map_tensors(unwrap_tensor, args)
        cpu_kwargs = {name: map_tensors(unwrap_tensor, value) for name, value in (kwargs or {}).items()}
        is_indexing = operation is aten.index.Tensor and isinstance(args[0], SimulatedTensor)
        if on_device and on_cpu and not is_indexing and operation is not aten.copy_.default:
            raise RuntimeError(f"{operation} got tensors on two devices")
        if cpu_kwargs.get("device") is not None:
            on_device, cpu_kwargs["device"] = cpu_kwargs["device"] == DEVICE, torch.device("cpu")
        if operation is aten._efficientzerotensor.default:  # forward mode's zero tangent, which has no storage
            operation = aten.zeros.default
        result = operation(*cpu_args, **cpu_kwargs)
        if operation._schema.is_mutable:
            if on_device and torch.Tag.inplace_view in operation.tags:  # such as squeeze_: update the wrapper's shape
                with no_dispatch():
                    operation(*args, **(kwargs or {}))
            return args[0] if operation._schema.returns else None
        return map_tensors(SimulatedTensor, result) if on_device else result


@pytest.fixture
def device(monkeypatch):
    get_torch_obj_rule_map()  # Dynamo caches torch's functions on first use, and must not see the replacements
    tensor = torch.tensor
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setattr(torch, "autocast", lambda *_: nullcontext())  # the device has no autocast
    monkeypatch.setattr(torch, "tensor", lambda *args, device="cpu", **kwargs: tensor(*args, **kwargs).to(device))
    monkeypatch.setattr(torch.Tensor, "new_tensor", lambda like, data: tensor(data, dtype=like.dtype).to(like.device))
    # A dispatch mode is thread-local, and `call_untraced` may start a thread.
    monkeypatch.setattr(caching, "ThreadPoolExecutor", partial(ThreadPoolExecutor, initializer=Simulated().__enter__))
    with Simulated():
        yield DEVICE


def test_simulation_rejects_mixed_devices(device):
    with pytest.raises(RuntimeError, match="two devices"):
        torch.ones(2, device=device) + torch.ones(2)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(claim.id, marks=[pytest.mark.sweep] if claim.id in LONG_INTEGRATIONS else [])
        for claim in CLAIMS.values()
        # The open claims enter no code of the models that the others do not.
        if claim.needs
        and claim.kind != "rate"
        and not claim.cuda
        and (not uses_public_protocol(claim) or "etd2" in claim.needs)
        if claim.id not in NOT_SIMULATED and not claim.is_about_model
    ],
)
def test_claim_passes_on_the_simulated_device(name, device):
    dtype = "float64" if CLAIMS[name].precision == "float64" else "float32"
    evidence = run_claim(replace(CLAIMS[name], strategy=None), BuiltIn(dtype, str(device)))
    assert evidence.status == Status.PASS, evidence.runs[0].traceback or evidence.message
