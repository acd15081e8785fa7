"""`make bench`: times fnocheck against its fastest peer, into build/bench.json. --wide adds unusual sizes."""

import gc
import json
import os
import platform
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click
import rows
import torch
from timing import measure_median_times, measure_peak_bytes

import fnocheck
from fnocheck.output import match_text, reserve_file

TARGETS = {
    "lattice-step": 8,
    "grid-step": 3,
    "elliptic-data": 400,
    "picard-forward": 15,
    "heat-data": 2,
    "heat-trajectory": 2,
}
GPU_TARGETS = dict.fromkeys(TARGETS, 2) | {"picard-forward": 8}

COST_TARGETS = {"elliptic-certificate": 1, "heat-certificate": 0.1}
"""The rows whose peer is the model that they certify. Their targets apply at every size and on every device."""

REQUIRED_CLAIMS = {
    "lattice-step": ("lattice.agreement", "lattice.gradient", "lattice.large_gradient"),
    "grid-step": ("lattice.agreement", "lattice.gradient", "lattice.large_gradient"),
    "convolution": ("lattice.convolution", "lattice.gradient"),
    "elliptic-data": ("lattice.galerkin",),
    "elliptic-certificate": ("certificate.elliptic_manufactured", "certificate.elliptic_tightness"),
    "heat-certificate": ("certificate.heat_enclosure", "certificate.heat_tightness"),
    "picard-forward": ("picard.agreement", "picard.gradient"),
    "heat-data": ("picard.rate_multistep", "picard.solver", "picard.coarse_grids"),
    "heat-trajectory": ("picard.solver_steps", "picard.coarse_grids"),
}
"""The claims that must pass before each row is timed."""

WIDE_SIZES = {
    "lattice-step": [{"batch": 1}, {"batch": 256}, {"side": 96}, {"side": 64, "bound": 100}, {"own_loop": True}],
    "grid-step": [
        {**sizes, "own_loop": True}
        for sizes in (
            {"grid": (1021,), "bound": 16},
            {"grid": (64,), "bound": 4, "batch": 256},
            {"batch": 1},
            {"grid": (61, 67), "bound": 4},
            {"grid": (256,), "bound": 16, "width": 64, "batch": 20},
            {"bound": 30, "width": 16},
            {"grid": (128, 128), "bound": 63, "width": 8, "batch": 4},
            {"grid": (208, 208), "batch": 4},
            {"grid": (24, 24, 24), "bound": 4, "batch": 4},
            {"grid": (10, 10, 10, 10), "bound": 2, "width": 16, "batch": 4},
        )
    ],
    "convolution": [{"grid": (64, 64), "bound": 8}, {"grid": (4096,), "bound": 256}],
    "elliptic-data": [{"batch": 1}, {"bound": 12}, {"bound": 6, "dim": 3, "batch": 16}],
    "elliptic-certificate": [{"side": 64}, {"batch": 1024}, {"batch": 16}, {"batch": 1}],
    "heat-certificate": [
        {"batch": 1},
        {"batch": 256},
        {"reaction": "sin(u)"},
        {"grid": (32, 32), "batch": 4, "error": 0.01},
        {"grid": (32, 32), "batch": 4},
        {"grid": (16, 16, 16), "batch": 1, "error": 0.01},
    ],
    "picard-forward": [
        {"grid": (32,), "cutoff": 8, "batch": 1},
        {"grid": (251,), "cutoff": 64, "batch": 256},
        {"grid": (24, 24, 24), "cutoff": 8, "batch": 2},
        {"grid": (208, 208), "cutoff": 100, "batch": 1},
        {"batch": 1, "steps": 160},
        {"batch": 1, "depth": 80},
        {"dtype": torch.float64},
        {"backward": True},
    ],
    "heat-data": [
        {"grid": (251,), "batch": 256},
        {"batch": 1},
        {"grid": (32, 32, 32), "batch": 2},
        {"batch": 2, "steps": 400},
        {"steps": 13},
        {"diffusion": 0.01},
        {"grid": (128, 128), "batch": 4, "degree": 2},
        {"is_default_call": True},
        {"grid": (256,), "batch": 32},
        {"grid": (128, 128), "batch": 4, "diffusion": 0.005},
        {"grid": (256, 256), "batch": 1, "diffusion": 0.005},
        {"grid": (64, 64, 64), "batch": 1, "diffusion": 0.005},
    ],
    "heat-trajectory": [{"steps": 13}, {"grid": (256,), "batch": 256}, {"diffusion": 0.01}, {"is_default_call": True}],
}

CPU_SIZES = {
    "grid-step": [
        {"own_loop": True},
        {"grid": (85, 85), "bound": 12, "batch": 8, "own_loop": True},
        {"grid": (1024,), "bound": 16, "width": 64, "batch": 20, "own_loop": True},
        {"grid": (32, 32, 32), "bound": 4, "width": 20, "batch": 2, "own_loop": True},
    ]
}
"""On a CPU these always run, with the target and the time of the default sizes."""

GPU_SIZES = {
    "grid-step": [
        {"own_loop": True},
        {"grid": (256, 256), "bound": 16, "width": 64, "batch": 8},
        {"grid": (64, 64, 64), "batch": 4},
    ]
}
"""On a GPU these always run: the default sizes leave most of it idle."""


def require_claim(name: str, device: str) -> None:
    evidence = fnocheck.run_claim(
        fnocheck.CLAIMS[name], [fnocheck.BuiltIn(dtype, device) for dtype in ("float32", "float64")]
    )
    if evidence.status != fnocheck.Status.PASS:
        raise click.ClickException(f"nothing is timed, since {name} does not pass: {evidence.message}")


def is_main_row(name: str, sizes: dict[str, object], device: str) -> bool:
    return not sizes or (device == "cpu" and sizes in CPU_SIZES.get(name, []))


def measure_row(name: str, sizes: dict[str, object], device: str, seconds: float) -> dict[str, Any]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX and torch share the GPU
    torch.manual_seed(0)
    torch.backends.cudnn.conv.fp32_precision = "ieee"  # the default for neuraloperator's convolutions is TF32
    torch.backends.cudnn.benchmark = True
    row = getattr(rows, f"create_{name.replace('-', '_')}_row")(device, **sizes)
    gc.freeze()  # torchfsm calls gc.collect(), whose time would otherwise be that of scanning the imported modules
    peers = {peer_name: workload for peer_name, workload in row.peers.items() if workload is not None}
    workloads = peers | {"ours": row.ours}
    peak_mb = {label: round(measure_peak_bytes(workload, device) / 1e6, 1) for label, workload in workloads.items()}
    *peer_seconds, our_seconds, floor_seconds = measure_median_times(
        *workloads.values(), row.floor, seconds=seconds, calls_per_sample=1 if device == "cpu" else 10, has_lead_in=True
    )
    seconds_by_label = dict(zip(workloads, [*peer_seconds, our_seconds / row.count], strict=True))
    targets = TARGETS if device == "cpu" else GPU_TARGETS
    return {
        "name": " ".join(
            [name, *(f"{key}={value}".replace(" ", "").replace("torch.", "") for key, value in sizes.items())]
        ),
        "ratio": round(min(peer_seconds) / seconds_by_label["ours"], 2),
        "fastest_peer": min(peers, key=seconds_by_label.get),
        "target": COST_TARGETS.get(name) or (targets[name] if is_main_row(name, sizes, device) else 2),
        "ms": {label: round(1e3 * value, 3) for label, value in seconds_by_label.items()},
        "peak_mb": peak_mb,
        "peers_not_run": [peer_name for peer_name in row.peers if peer_name not in peers],
        "times_floor": round(our_seconds / floor_seconds, 1),
        "remark": row.remark,
        "device": f"{platform.machine()}, {torch.get_num_threads()} threads"
        if device == "cpu"
        else torch.cuda.get_device_name(device),
        "torch": torch.__version__,
    }


def list_rows(names: Iterable[str], device: str, wide: bool) -> Iterator[tuple[str, dict[str, object]]]:
    """Yield the name of each row to time, and the sizes that differ from its defaults."""
    for name in names:
        row_sizes = [{}] * (name in TARGETS | COST_TARGETS) + (CPU_SIZES if device == "cpu" else GPU_SIZES).get(
            name, []
        )
        row_sizes += [sizes for sizes in WIDE_SIZES[name] if wide and sizes not in row_sizes]
        yield from ((name, sizes) for sizes in row_sizes)


def format_result(result: dict[str, Any]) -> str:
    lines = ["{name}: {ratio}x against {fastest_peer} (target {target}), {times_floor}x the floor".format(**result)]
    lines += [f"{name:16}{value:10.3f} ms{result['peak_mb'][name]:10.1f} MB" for name, value in result["ms"].items()]
    lines += [f"{name:16}not run, since it is not installed" for name in result["peers_not_run"]]
    return "\n  ".join(filter(None, [*lines, result["remark"]]))


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(WIDE_SIZES)))
@click.option("--device", default="cuda" if torch.cuda.is_available() else "cpu")
@click.option("--wide", is_flag=True)
@click.option("--seconds", type=click.FloatRange(0), help="The time for each row. [default: 8, and 2 at other sizes]")
@click.option("--claims/--no-claims", default=True, help="Whether to check our side against the oracles first.")
@click.option("--out", type=Path, default="build/bench.json")
def main(names: tuple[str, ...], device: str, wide: bool, seconds: float | None, claims: bool, out: Path) -> None:
    for claim in dict.fromkeys(claim for name in names or WIDE_SIZES for claim in REQUIRED_CLAIMS[name] if claims):
        require_claim(claim, device)
    results = []
    with reserve_file(out, match_text('"ratio"', '"times_floor"')) as write_file:
        for name, sizes in list_rows(names or WIDE_SIZES, device, wide):
            row_seconds = (8 if is_main_row(name, sizes, device) else 2) if seconds is None else seconds
            # A process for each row: memory that malloc retains from an earlier row can change a time by a factor of 2.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                results.append(pool.submit(measure_row, name, sizes, device, row_seconds).result())
            click.echo(format_result(results[-1]))
            write_file(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
