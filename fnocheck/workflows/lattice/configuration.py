"""The configuration of a new run: the paper's model, or for real data on a grid a `GridFNO` that is sized for them."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from fnocheck import impl
from fnocheck.impl.lattice.domain_inference import add_symmetries, infer_domain
from fnocheck.impl.lattice.points import Points
from fnocheck.reports.console import print_line

from ..distributed import compute_on_rank_zero, is_rank_zero
from ..summary import create_batch_reporter
from .datasets import Split
from .file_data import FileSplits, read_statistics_sample
from .options import LatticeOptions
from .pair_training import PairSubset, create_pair_trainer

_MAX_WAVENUMBERS = {1: 24, 2: 10, 3: 5}
_WIDTHS = {1: 32, 2: 24}
_LAYER_COUNT = 4
_LEARNING_RATES = {"soap": 0.025, "adam": 0.01}

_STEP_OVERHEAD = 4096
"""The fixed cost of a step, as the number of points that take the same time."""

_WORK_FACTOR = 27_000
"""The default training processes this many points, with overhead, per square root of the training data's points."""

_MAX_EPOCHS = 300
_PILOT_FRACTION = 1 / 8
_MIN_PILOT_STEPS = 50
_MAX_PILOT_VALUES = 2**20


def create_paper_config(
    options: LatticeOptions, modes: Tensor, points: Points, a: Tensor, u: Tensor
) -> impl.LatticeConfig:
    """Return a configuration whose units centre the inputs `a`, and scale them and the targets `u` to an RMS of 1."""
    centre = float(a.real.double().mean())
    return impl.LatticeConfig(
        modes=modes.tolist(),
        shape=list(points.shape),
        generating_vector=list(points.generating_vector) if isinstance(points, impl.Lattice) else None,
        channels_in=a.shape[1],
        channels_out=u.shape[1],
        units=impl.Units(centre, _compute_rms(a - centre) or 1, _compute_rms(u) or 1),
        complex_data=a.is_complex(),
        schedule=options.schedule,
        **options.model_dump(include={"widths", "lifting_widths", "projection_widths", "embedding", "activation"}),
    )


def create_file_config(
    options: LatticeOptions, splits: FileSplits, device: str
) -> tuple[LatticeOptions, impl.LatticeConfig]:
    """Return `options` with the defaults for these data, and their configuration."""
    training = splits[Split.TRAINING]
    points = training.points
    is_paper_model = (
        training.pairs.is_complex or isinstance(points, impl.Lattice) or "embedding" in options.model_fields_set
    )
    if is_paper_model and options.padding is not None:
        raise ValueError("--padding needs real data on a grid, and cannot be combined with --embedding")
    has_default_modes = not is_paper_model and not options.model_fields_set & {"bound", "box", "omega", "rho"}
    modes = _choose_modes(points.shape) if has_default_modes else options.build_modes(points.dim)
    for subset in (training, splits[Split.TEST])[: 1 + is_paper_model]:
        if collision := impl.find_collision(modes, subset.points):
            raise ValueError(
                f"modes {collision[0]} and {collision[1]} take the same values on the points of "
                f"{subset.pairs.file.path}, {subset.points}; lower --bound, or pass --axes if those are not the "
                "spatial axes"
            )
    a, u = read_statistics_sample(training)
    if is_paper_model:
        return options, create_paper_config(options, modes, points, a, u)
    options = _apply_defaults(options, training)
    update = {"embedding": "none", "units": impl.Units(), "domain": infer_domain(a, u, options.padding)}
    config = create_paper_config(options, modes, points, a, u).model_copy(update=update)
    return options, _confirm_symmetries(config, splits, device)


def compute_target_scales(training: PairSubset) -> Tensor:
    """Return the root mean square of each channel of the targets, (channels,)."""
    u = read_statistics_sample(training)[1]
    return u.abs().double().square().transpose(0, 1).flatten(1).mean(dim=1).sqrt()


def _choose_modes(shape: tuple[int, ...]) -> Tensor:
    """Return the modes in an ellipsoid whose semi-axis for n points is min(3 n / 8, 1.5 sqrt(n)), up to a limit."""
    max_wavenumber = _MAX_WAVENUMBERS.get(len(shape), 2 if len(shape) < 6 else 1)
    bounds = torch.tensor([min(max_wavenumber, 3 * size // 8, int(1.5 * math.sqrt(size))) for size in shape])
    modes = impl.box(len(shape), int(bounds.max()))
    is_inside = (modes / (bounds + 0.1)).square().sum(dim=1) <= 1
    return modes[is_inside]


def _apply_defaults(options: LatticeOptions, training: PairSubset) -> LatticeOptions:
    """Replace the options that the user did not set. The time of training grows as the square root of the data."""
    pairs = training.pairs
    point_count = training.points.size
    width = max(
        _WIDTHS.get(training.points.dim, 16), min(2 * max(pairs.input_channel_count, pairs.target_channel_count), 64)
    )
    batch = (
        options.batch
        if "batch" in options.model_fields_set
        else max(2, min(16, 2**13 // point_count, len(training) // 8))
    )
    epoch_work = len(training) * point_count + math.ceil(len(training) / batch) * _STEP_OVERHEAD
    epochs = round(_WORK_FACTOR * math.sqrt(len(training) * point_count) / epoch_work)
    defaults = {
        "widths": (width,) * (_LAYER_COUNT + 1),
        "projection_widths": (2 * width,),
        "batch": batch,
        "epochs": max(1, min(epochs, _MAX_EPOCHS)),
        "learning_rate": _LEARNING_RATES[options.optimiser],
    }
    return options.model_copy(update={name: defaults[name] for name in defaults.keys() - options.model_fields_set})


def _confirm_symmetries(config: impl.LatticeConfig, splits: FileSplits, device: str) -> impl.LatticeConfig:
    """Train a pilot model, and add the symmetries that it confirms on the validation pairs."""
    training = splits[Split.TRAINING]
    pair_count = _PILOT_FRACTION * config.schedule.epochs * len(training)
    if config.domain is None or pair_count < _MIN_PILOT_STEPS * config.schedule.batch:
        return config
    if is_rank_zero():
        print_line("Training a pilot model, to test the data for symmetries.")
    schedule = replace(config.schedule, epochs=max(1, round(pair_count / len(training))), decay="cosine")
    subset = training.limit_size(int(pair_count) * training.pairs.values_per_pair) if schedule.epochs == 1 else training
    model = config.build_model().to(device, torch.float32)
    trainer = create_pair_trainer(model, subset, schedule, compute_target_scales(training))
    while not trainer.finished:
        trainer.run_epoch(create_batch_reporter(f"pilot epoch {len(trainer.history) + 1}/{schedule.epochs}"))
    domain = config.domain

    @torch.no_grad()
    def test_symmetries() -> impl.GridDomain:
        a, u = splits[Split.VALIDATION].limit_size(_MAX_PILOT_VALUES).read()
        batch = config.schedule.batch
        return add_symmetries(
            domain, lambda inputs: torch.cat([model(part.to(device)).cpu() for part in inputs.split(batch)]), a, u
        )

    return config.model_copy(update={"domain": compute_on_rank_zero(test_symmetries)})


def _compute_rms(values: Tensor) -> float:
    norm = float(torch.linalg.vector_norm(values.abs().double()))
    return norm / math.sqrt(values.numel())
