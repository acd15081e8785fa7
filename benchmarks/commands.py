"""Times `check`, `compare`, `certify`, `evaluate` and `predict`: as commands, and in a process that has imported them.

The commands run first. A child process inherits the peak memory of its parent, which must not have imported torch.
"""

import contextlib
import io
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import fnocheck
from fnocheck.cli import main as run_cli

EXAMPLE_PATH = Path(__file__).resolve().parents[1] / "examples" / "my_model.py"
TARGET = "model.py:build"
LARGE_TARGET_SOURCE = "\n\ndef build_large():\n    return Fno(), torch.randn(16, 1, 128, 128)\n"

COMMANDS = (
    f"check {TARGET}",
    f"check {TARGET}_large",
    f"compare {TARGET} {TARGET}",
    "certify elliptic --data elliptic_1x32x32.npz",
    "certify elliptic --data elliptic_64x64x64.npz",
    "certify elliptic --data elliptic_2x32x32x32.npz",
    "certify elliptic --data elliptic_1x32x32.npz --rigorous",
    "certify heat --data heat_256x64.npz --F u-u^3",
    "certify heat --data heat_16x64x64.npz --F u-u^3",
    "certify heat --data heat_1x24x24x24.npz --F u-u^3",
    "evaluate lattice --data pairs_24x32x32.npz",
    "evaluate lattice --data pairs_500x64x64.npz",
    "predict lattice --data pairs_24x32x32.npz --out u.npz",
    "predict lattice --data pairs_500x64x64.npz --out u.npz",
    "predict lattice --data pairs_4x512x512.npz --out u.npz",
    "predict picard --data heat_256x64.npz --time 2 --out u.npz",
)
"""The name of each file has its kind, and its numbers of samples and of points."""


def write_data_file(path: Path) -> None:
    """Write random fields whose coefficients decay algebraically, and predictions whose errors are small."""
    kind, sizes = path.stem.split("_")
    shape = tuple(map(int, sizes.split("x")))
    axes = tuple(range(1, len(shape)))
    wavenumbers = np.ix_(*(np.fft.fftfreq(size, 1 / size) for size in shape[1:]))
    eigenvalues = sum(k**2 for k in wavenumbers)
    random = np.random.default_rng(0)

    def apply_symbol(symbol: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.fft.ifftn(symbol * np.fft.fftn(values, axes=axes), axes=axes).real

    def draw_fields(decay: float) -> np.ndarray:
        fields = apply_symbol((eigenvalues > 0) * (1 + eigenvalues) ** (-decay / 2), random.normal(size=shape))
        return fields / np.abs(fields).max(axes, keepdims=True)

    if kind == "pairs":
        a = draw_fields(3).astype(np.float32)
        np.savez(path, a=a, u=np.tanh(a))
    elif kind == "elliptic":
        a = np.exp(draw_fields(3))
        u = draw_fields(5)
        f = -sum(apply_symbol(2j * np.pi * k, a * apply_symbol(2j * np.pi * k, u)) for k in wavenumbers)
        np.savez(path, a=a, f=f, u=u + 0.02 * draw_fields(3))
    else:
        states = [draw_fields(4)]
        for _ in range(8):  # the exponential Euler method
            states.append(apply_symbol(np.exp(-eigenvalues / 80), states[-1] + (states[-1] - states[-1] ** 3) / 80))
        np.savez(path, u=np.stack(states, axis=1), t=np.arange(9) / 80)


def run_python(*arguments: str) -> str:
    """Return the wall time and the peak resident memory of the largest process that the command waits for."""
    start_time = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), arguments)
    return f"{time.perf_counter() - start_time:6.2f} s {usage.ru_maxrss / 1024:6.0f} MB"


def create_call(command: str) -> Callable[[], object]:
    """Return the call of the Python interface that corresponds to `command`."""
    name, *arguments = command.split()
    if name == "check":
        path, function_name = arguments[0].split(":")
        return partial(fnocheck.check_model, *runpy.run_path(path)[function_name](), device="cpu")
    if name == "compare":
        model, example_input = runpy.run_path("model.py")["build"]()
        return partial(fnocheck.compare_models, model, model, example_input, device="cpu")
    if name != "certify":
        return partial(run_cli, [name, *arguments, "--device", "cpu"], standalone_mode=False)
    arrays = dict(np.load(arguments[2]))
    if arguments[0] == "heat":
        return partial(fnocheck.certify_heat, **arrays, F=arguments[4])
    return partial(fnocheck.certify_elliptic, **arrays, rigorous="--rigorous" in arguments)


def time_call(call: Callable[[], object]) -> str:
    """Return the wall time of a second call, and the part of it that fnocheck's own models take."""

    from fnocheck import impl

    model_times = []

    def time_method(method: Callable[..., object]) -> Callable[..., object]:
        def call_method(*args: object, **kwargs: object) -> object:
            start_time = time.perf_counter()
            result = method(*args, **kwargs)
            model_times.append(time.perf_counter() - start_time)
            return result

        return call_method

    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        call()
        for model_type, name in ((impl.GridFNO, "forward"), (impl.PicardFNO, "trajectory")):
            stack.enter_context(patch.object(model_type, name, time_method(getattr(model_type, name))))
        start_time = time.perf_counter()
        call()
        seconds = time.perf_counter() - start_time
    return f"{seconds:6.3f} s" + (f", of which the model {sum(model_times):.3f} s" if model_times else "")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        Path("model.py").write_bytes(EXAMPLE_PATH.read_bytes() + LARGE_TARGET_SOURCE.encode())
        for name in {command.partition("--data ")[2].partition(" ")[0] for command in COMMANDS} - {""}:
            write_data_file(Path(name))
        for options in ("lattice --data pairs_24x32x32.npz --out lattice", "picard --samples 8 --out picard"):
            run_python("-m", "fnocheck", "train", *options.split(), "--epochs", "1", "--no-check", "--device", "cpu")
        print(f"{'import torch':62} {run_python('-c', 'import torch')}")
        for command in COMMANDS:
            print(f"{command:62} {run_python('-m', 'fnocheck', *command.split(), '--device', 'cpu')}", flush=True)
        print("In a process that has imported them:")
        for command in COMMANDS:
            print(f"{command:62} {time_call(create_call(command))}", flush=True)


if __name__ == "__main__":
    main()
