"""Allen-Cahn and Fisher-KPP in exponax: ETDRK4 in float64, looping in Fourier space, under `jax.vmap` and `jax.jit`."""

import math
from bisect import bisect_left

import exponax
import jax
import numpy as np
from torch import Tensor


class ExponaxSolve:
    """A call launches the integration of `u0`, (batch, *grid) on [0, 2 pi)^d with equal sides, to T = 1.

    The equation is u_t = `diffusion` Laplacian(u) + u - u^`degree`. With `is_dense`, the call returns the values after
    every step.

    Attributes:
        step_count: the smallest in `step_counts` at which the maximum error from `expected` is within `max_error`.
        peak_bytes: XLA's temporary buffers and the output.
    """

    def __init__(
        self,
        u0: Tensor,
        expected: Tensor,
        max_error: float,
        step_counts: range,
        diffusion: float = 1.0,
        degree: int = 3,
        is_dense: bool = False,
    ) -> None:
        self.diffusion = diffusion
        self.stepper_class = {2: exponax.stepper.reaction.FisherKPP, 3: exponax.stepper.reaction.AllenCahn}[degree]
        self.is_dense = is_dense
        jax.config.update("jax_enable_x64", True)
        self.u0 = jax.device_put(u0[:, None].numpy(force=True), jax.devices(u0.device.type)[u0.device.index or 0])
        solvers = {}

        def is_accurate(step_count: int) -> bool:
            solvers[step_count] = self._compile_solver(step_count)
            output = np.asarray(solvers[step_count](self.u0))
            final_values = output[-1, :, 0] if is_dense else output[:, 0]
            return np.abs(final_values - expected.numpy(force=True)).max() <= max_error

        if (index := bisect_left(step_counts, True, key=is_accurate)) == len(step_counts):
            raise ValueError(f"exponax does not reach max_error={max_error:.1e} in {step_counts[-1]} steps")
        self.step_count = step_counts[index]
        self.solve = solvers[self.step_count]
        memory = self.solve.memory_analysis()
        self.peak_bytes = memory.temp_size_in_bytes + memory.output_size_in_bytes

    def _compile_solver(self, step_count: int) -> jax.stages.Compiled:
        """Our solver does not dealias, so neither does this one."""
        dim = self.u0.ndim - 2
        side = self.u0.shape[-1]
        stepper = self.stepper_class(
            dim, 2 * math.pi, side, 1 / step_count, diffusivity=self.diffusion, order=4, dealiasing_fraction=None
        )

        def compute_trajectory(u0: jax.Array) -> jax.Array:
            def take_step(spectrum: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
                spectrum = jax.vmap(stepper.step_fourier)(spectrum)
                return spectrum, exponax.ifft(spectrum, num_spatial_dims=dim, num_points=side)

            return jax.lax.scan(take_step, exponax.fft(u0, num_spatial_dims=dim), length=step_count)[1]

        solve = compute_trajectory if self.is_dense else jax.vmap(exponax.RepeatedStepper(stepper, step_count).step)
        return jax.jit(solve).lower(self.u0).compile()

    def __call__(self) -> jax.Array:
        return self.solve(self.u0)
