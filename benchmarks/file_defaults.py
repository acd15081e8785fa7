"""Compares the defaults of `fnocheck train lattice --data` with neuraloperator's FNO at equal CPU time.

python benchmarks/file_defaults.py burgers navier-stokes
python benchmarks/file_defaults.py darcy_train_16.pt,darcy_test_16.pt,darcy_test_32.pt

An argument is a generated problem, or a training file followed by its test files. Both models receive the same
training pairs. The output is one line of JSON per argument, with the mean relative L2 error on the pairs that
the training file holds out, and on each test file.
"""

import json
import math
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from neuralop.models import FNO
from torch import Tensor

from fnocheck.impl.data.pairs import open_pairs
from fnocheck.workflows.lattice.datasets import Split
from fnocheck.workflows.lattice.training import LatticeRun

TRAINING_COUNT = 400
TEST_COUNT = 100

type Function = Callable[[Tensor], Tensor]


def integrate_spectrum(state: Tensor, eigenvalues: Tensor, term: Function, duration: float, step_count: int) -> Tensor:
    """Solve state' = eigenvalues state + term(state) by the fourth-order Runge-Kutta method with integrating factor."""
    step = duration / step_count
    decay = torch.exp(step / 2 * eigenvalues)
    for _ in range(step_count):
        first = term(state)
        second = term(decay * (state + step / 2 * first))
        third = term(decay * state + step / 2 * second)
        fourth = term(decay * (decay * state + step * third))
        state = decay * (decay * (state + step / 6 * first) + step / 3 * (second + third)) + step / 6 * fourth
    return state


def generate_burgers(count: int) -> tuple[Tensor, Tensor]:
    """Return u(0) and u(1) of u_t + u u_x = 0.01 u_xx on 128 of 256 points, for the covariance 625 (25 - Δ)^-2."""
    k = 2 * math.pi * torch.arange(129)
    initial = torch.fft.rfft(torch.randn(count, 256)) * 16 * 25 / (k**2 + 25) * (k > 0)

    def compute_advection(state: Tensor) -> Tensor:
        return -0.5j * k * torch.fft.rfft(torch.fft.irfft(state) ** 2)

    final = integrate_spectrum(initial, -0.01 * k**2, compute_advection, 1, 600)
    return torch.fft.irfft(initial)[:, ::2], torch.fft.irfft(final)[:, ::2]


def generate_navier_stokes(count: int) -> tuple[Tensor, Tensor]:
    """Return the vorticity at t = 0 and t = 10 on 32 x 32 points, with the viscosity 0.001 and a diagonal forcing."""
    size = 32
    kx = 2 * math.pi * torch.fft.fftfreq(size, 1 / size)[:, None]
    ky = 2 * math.pi * torch.fft.rfftfreq(size, 1 / size)
    squares = kx**2 + ky**2
    is_resolved = torch.maximum(kx.abs(), ky) < 2 * math.pi * size / 3
    phases = 2 * math.pi * (torch.arange(size)[:, None] + torch.arange(size)) / size
    forcing = torch.fft.rfft2(0.1 * (phases.sin() + phases.cos()))
    amplitudes = size * 7**1.5 * (squares + 49) ** -1.25 * (squares > 0) * is_resolved
    initial = torch.fft.rfft2(torch.randn(count, size, size)) * amplitudes

    def compute_advection(state: Tensor) -> Tensor:
        stream = state / squares.clamp(min=1)
        u, v, dx, dy = torch.fft.irfft2(1j * torch.stack([ky * stream, -kx * stream, kx * state, ky * state]))
        return forcing - is_resolved * torch.fft.rfft2(u * dx + v * dy)

    final = integrate_spectrum(initial, -0.001 * squares, compute_advection, 10, 100)
    return torch.fft.irfft2(initial), torch.fft.irfft2(final)


GENERATORS = {"burgers": generate_burgers, "navier-stokes": generate_navier_stokes}


def compute_errors(output: Tensor, u: Tensor) -> Tensor:
    return (output - u).flatten(1).norm(dim=1) / u.flatten(1).norm(dim=1)


def train_neuraloperator(a: Tensor, u: Tensor, seconds: float) -> Function:
    """Train on normalised data with AdamW and the relative loss. The cosine decay ends after `seconds` of CPU time."""
    mode_counts = [min(3 * size // 4, 48 if a.ndim == 3 else 20) for size in a.shape[2:]]
    network = FNO(n_modes=mode_counts, in_channels=a.shape[1], out_channels=u.shape[1], hidden_channels=32)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=1e-4)
    a_scale, a_mean = torch.std_mean(a)
    u_scale, u_mean = torch.std_mean(u)

    def predict(inputs: Tensor) -> Tensor:
        return network((inputs - a_mean) / a_scale) * u_scale + u_mean

    start_time = time.process_time()
    while True:
        for indices in torch.randperm(len(a)).split(16):
            progress = (time.process_time() - start_time) / seconds
            if progress >= 1:
                return predict
            optimiser.param_groups[0]["lr"] = 0.008 * (1 + math.cos(math.pi * progress)) / 2
            optimiser.zero_grad()
            compute_errors(predict(a[indices]), u[indices]).mean().backward()
            optimiser.step()


def compare_models(paths: Sequence[Path], output_directory: Path) -> dict[str, object]:
    """Train both models on the first of `paths`, and evaluate them on the others."""
    start_time = time.process_time()
    run = LatticeRun.start(output_directory, {"data": str(paths[0])}, "cpu", overwrite=False)
    list(run.run_epochs())
    seconds = time.process_time() - start_time
    torch.set_flush_denormal(True)
    peer = train_neuraloperator(*run.splits[Split.TRAINING].read(), seconds)
    result: dict[str, object] = {"cpu_seconds": round(seconds), "symmetries": run.evaluate_model().symmetries}
    held_out_indices = torch.cat([run.splits[split].indices for split in (Split.VALIDATION, Split.TEST)])
    test_sets = {"held out": run.splits[Split.TRAINING].pairs.read(held_out_indices)}
    for path in paths[1:]:
        pairs = open_pairs(path)
        test_sets[path.name] = pairs.read(torch.arange(len(pairs)))
    for set_name, (a, u) in test_sets.items():
        with torch.no_grad():
            models = {"fnocheck": run.model, "neuraloperator": peer}
            result[set_name] = {name: float(compute_errors(model(a), u).mean()) for name, model in models.items()}
    return result


def run_benchmark(argument: str, directory: Path) -> dict[str, object]:
    torch.manual_seed(0)
    paths = [Path(name) for name in argument.split(",")]
    if argument in GENERATORS:
        paths = [directory / f"{argument}_{split}.pt" for split in ("train", "test")]
        for path, count in zip(paths, (TRAINING_COUNT, TEST_COUNT), strict=True):
            torch.save(dict(zip("au", GENERATORS[argument](count), strict=True)), path)
    return compare_models(paths, directory / "run")


if __name__ == "__main__":
    for argument in sys.argv[1:] or GENERATORS:
        with tempfile.TemporaryDirectory() as directory:
            print(json.dumps(run_benchmark(argument, Path(directory))), flush=True)
