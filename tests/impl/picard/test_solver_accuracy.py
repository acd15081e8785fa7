"""The default call of each solver on difficult data, on coarser grids, against SciPy's solve on the full grid."""

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from fnocheck import impl
from fnocheck.impl.picard.coarse_grids import MIN_COARSENED_VALUES

POINT_COUNT = 255
X = 2 * np.pi * np.arange(POINT_COUNT) / POINT_COUNT
NOISE = np.random.default_rng(0).uniform(-1, 1, POINT_COUNT)
BUMP = np.exp(-4 * (X - 3) ** 2)

CASES = {
    "rough": (lambda u: u - u**3, NOISE, 0.01, 1),
    "stiff": (lambda u: 40 * (u - u**3), 0.1 * np.cos(X + 1), 0.1, 0.5),
    "near_blow_up": (lambda u: u * u, 1 + np.cos(X), 0.1, 0.5),
    "front_into_noise": (lambda u: 12 * u * (1 - u), BUMP + 1e-9 * NOISE, 0.01, 1),
    "unstable_mean": (lambda u: 20 * (u - u**3), np.sin(5 * X + 1), 1, 0.5),
    "ignition": (lambda u: 30 * (u - 0.999).clip(min=0), np.cos(X), 1e-4, 0.1),
}


def solve_with_scipy(reaction, u0, diffusion, horizon):
    rates = diffusion * np.arange(POINT_COUNT // 2 + 1) ** 2

    def compute_derivative(_, u):
        return reaction(u) - np.fft.irfft(rates * np.fft.rfft(u), POINT_COUNT)

    return solve_ivp(compute_derivative, (0, horizon), u0, "DOP853", rtol=1e-12, atol=1e-15).y[:, -1]


@pytest.mark.sweep
@pytest.mark.parametrize("name", CASES)
def test_default_call_meets_its_tolerance(name):
    reaction, u0, diffusion, horizon = CASES[name]
    expected = solve_with_scipy(reaction, u0, diffusion, horizon)
    tolerance = 1e-7 * max(np.abs(expected).max(), np.abs(u0).max())
    batch = torch.from_numpy(u0).expand(MIN_COARSENED_VALUES // POINT_COUNT + 1, -1)
    arguments = impl.Torus(diffusion=diffusion), reaction, batch, horizon
    assert np.abs(impl.evolve(*arguments).numpy() - expected).max() <= tolerance
    assert np.abs(impl.integrate(*arguments).on_grid()[:, -1].numpy() - expected).max() <= tolerance
