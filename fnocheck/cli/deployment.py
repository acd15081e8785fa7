"""The commands that use a trained checkpoint: `evaluate`, `predict` and `export`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from . import options
from .start_up import suspend_garbage_collection

if TYPE_CHECKING:
    from fnocheck.impl.data.keys import Selection

_checkpoint = click.argument("checkpoint", type=click.Path(exists=True, path_type=Path))
_data_options = options.combine_options(
    click.option("--data", type=options.FILE, required=True, help="A .npz, .pt, MATLAB .mat or HDF5 file."),
    click.option("--input-key", metavar="KEY", help="The array of the inputs.  [default: as in training]"),
    click.option("--target-key", metavar="KEY", help="The array of the targets.  [default: as in training]"),
    click.option("--axes", metavar="LIST", help="The axes of the arrays.  [default: as in training]"),
    click.option("--device", metavar="cpu|cuda|cuda:N", help="The device of the model.  [default: cuda if available]"),
)


@click.command("evaluate")
@_checkpoint
@_data_options
@options.as_json
@click.option("--out", type=options.DIRECTORY, default="fnocheck-evaluation", help="The directory for the plots.")
def evaluate_checkpoint(
    checkpoint: Path, data: Path, device: str | None, as_json: bool, out: Path, **selection_options: str | None
) -> None:
    """Measure the relative L2 error of a trained model on a file, and plot its spectrum and the worst samples.

    CHECKPOINT is the checkpoint.safetensors of `fnocheck train`, or its directory.
    """
    with suspend_garbage_collection():
        from fnocheck.reports.console import print_line
        from fnocheck.runner.devices import choose_device
        from fnocheck.workflows.deployment.checkpoints import load_predictor
        from fnocheck.workflows.deployment.evaluation import evaluate_batches
        from fnocheck.workflows.deployment.evaluation_files import validate_evaluation_directory, write_evaluation

    validate_evaluation_directory(out)
    predictor = load_predictor(checkpoint, choose_device(device))
    batches = predictor.iterate_evaluations(data, _create_selection(**selection_options))
    evaluation, worst_samples = evaluate_batches(batches, predictor.notes)
    write_evaluation(evaluation, worst_samples, out)
    if as_json:
        click.echo(evaluation.model_dump_json())
        return
    for note in evaluation.notes:
        print_line(note)
    print_line(f"Mean relative L2 error of {evaluation.sample_count} samples: {evaluation.relative_error:.4g}")
    quantiles = (f"{float(level):.0%}: {value:.3g}" for level, value in evaluation.quantiles.items())
    print_line(f"Quantiles: {', '.join(quantiles)}")
    print_line(f"Worst samples, counted from 0: {', '.join(map(str, evaluation.worst_samples))}")
    print_line(f"Errors and plots: {out}")


@click.command("predict")
@_checkpoint
@_data_options
@click.option("--out", type=options.NEW_FILE, required=True, help="The .npz or .pt file for the predictions u.")
@click.option(
    "--resolution", type=options.INTEGERS, metavar="N1,...", help="The grid of the output.  [default: that of --data]"
)
@click.option("--time", type=float, metavar="T", help="Roll out from the first state of each sample for this duration.")
def predict_outputs(
    checkpoint: Path,
    data: Path,
    device: str | None,
    out: Path,
    resolution: tuple[int, ...] | None,
    time: float | None,
    **selection_options: str | None,
) -> None:
    """Apply a trained model to the inputs in a file, which needs no targets.

    CHECKPOINT is the checkpoint.safetensors of `fnocheck train`, or its directory.
    """
    with suspend_garbage_collection():
        from fnocheck.reports.console import print_line
        from fnocheck.runner.devices import choose_device
        from fnocheck.workflows.deployment.checkpoints import load_predictor
        from fnocheck.workflows.deployment.prediction_files import write_predictions

    if time is not None and not 0 < time < math.inf:
        raise ValueError(f"--time must be positive and finite, got {time}")
    if out.exists() and out.samefile(data):
        raise ValueError(f"the predictions would replace {data}; choose another --out")
    predictor = load_predictor(checkpoint, choose_device(device))
    selection = _create_selection(**selection_options)
    sizes = write_predictions(
        predictor.iterate_predictions(data, selection, predictor.resolve_grid(resolution), time), out
    )
    for note in predictor.notes:
        print_line(note)
    print_line(f"Wrote u of shape {tuple(sizes.values())}, with the axes {','.join(sizes)}, to {out}")


@click.command("export")
@_checkpoint
@click.option("--out", type=options.NEW_FILE, required=True, help="The .pt2 or .onnx file.")
@click.option(
    "--resolution", type=options.INTEGERS, metavar="N1,...", help="The grid of the file.  [default: that of training]"
)
def export_checkpoint(checkpoint: Path, out: Path, resolution: tuple[int, ...] | None) -> None:
    """Write a trained model as a file that runs without fnocheck, after verifying it with `fnocheck compare`.

    The file accepts any batch size. CHECKPOINT is the checkpoint.safetensors of `fnocheck train`, or its directory.
    """
    from fnocheck.reports.console import print_line
    from fnocheck.workflows.deployment.checkpoints import load_predictor
    from fnocheck.workflows.deployment.export import export_model

    predictor = load_predictor(checkpoint)
    export = export_model(predictor, load_predictor(checkpoint), out, predictor.resolve_grid(resolution))
    if export.report.exit_code:
        click.echo(f"{export.report}\nThe export was not verified, so {out} was not written.", err=True)
        click.get_current_context().exit(export.report.exit_code)
    print_line(f"Compared the export with the model: {export.report.status_summary}.")
    print_line(f"Wrote {out}: {export.signature}")


def _create_selection(input_key: str | None, target_key: str | None, axes: str | None) -> "Selection":
    from fnocheck.impl.data.axes import parse_axes
    from fnocheck.impl.data.keys import Selection

    return Selection(input_key, target_key, None if axes is None else parse_axes(axes))
