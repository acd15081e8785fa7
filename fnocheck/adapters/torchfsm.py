"""Adapts torchfsm's integrators and its derivative to the subject interface."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from math import pi
from typing import Any, Self

import torch
from torchfsm.integrator import ETDRKIntegrator, RKIntegrator, SETDRKIntegrator
from torchfsm.mesh import MeshGrid
from torchfsm.operator import ImplicitSource, Laplacian, SpatialDerivative

from ..core.arrays import Array

INTEGRATORS = {
    "default": ("auto", 4),
    **{f"ETDRK{order}": (ETDRKIntegrator[f"ETDRK{order}"], order) for order in (1, 2)},
    **{f"SETDRK{order}": (SETDRKIntegrator[f"SETDRK{order}"], order) for order in (1, 2, 3, 4)},
    "Euler": (RKIntegrator.Euler, 1),
    "RK4": (RKIntegrator.RK4, 4),
}
"""The integrator and its order in time, by name."""


class TorchFSM:
    """A `heat_solver` that adds the linear part of F to the symbol, as torchfsm's reaction-diffusion examples do."""

    dtypes = ("float32", "float64")
    packages = ("torchfsm",)

    def __init__(self, integrator: str = "default", dtype: str = "float64", device: str = "cpu") -> None:
        if integrator not in INTEGRATORS:
            raise ValueError(f"torchfsm's integrator must be one of {', '.join(INTEGRATORS)}, got {integrator!r}")
        self.integrator = integrator
        self.dtype = dtype
        self.device = device
        self.time_order = INTEGRATORS[integrator][1]

    def configured(self, dtype: str, device: str) -> Self:
        return type(self)(self.integrator, dtype, device)

    def heat_solver(self, u0: Array, F: Any, T: float, steps: int) -> Any:
        return self.heat_solver_batch(u0[None], F, T, steps)[0]

    def heat_solver_batch(self, u0: Array, F: Any, T: float, steps: int) -> Any:
        slope = float(F.expr.diff("u").subs("u", 0))
        operator = Laplacian() + slope * ImplicitSource() + ImplicitSource(lambda u: F(u) - slope * u)
        operator.set_integrator(INTEGRATORS[self.integrator][0])
        inputs = torch.as_tensor(u0[:, None], device=self.device)  # on the CPU it shares memory with u0
        mesh = MeshGrid([(0, 2 * pi, side) for side in u0.shape[1:]], device=inputs.device, dtype=inputs.dtype)
        with _freeze_heap():
            return operator.integrate(inputs, dt=T / steps, step=steps, mesh=mesh)[:, 0].numpy(force=True)

    def spectral_derivative(self, x: Array, axis: int, order: int, lengths: tuple[float, ...]) -> Any:
        field = torch.as_tensor(x[None, None], device=self.device)
        intervals = [(0, length, side) for length, side in zip(lengths, x.shape, strict=True)]
        mesh = MeshGrid(intervals, device=field.device, dtype=field.dtype)
        with _freeze_heap():
            return SpatialDerivative(axis, order)(field, mesh=mesh)[0, 0].numpy(force=True)


@contextmanager
def _freeze_heap() -> Iterator[None]:
    """torchfsm calls gc.collect() several times per call, which would otherwise scan the entire heap."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
