"""Exports a model to a file that runs without fnocheck, and verifies that file."""

import logging
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

import fnocheck
from fnocheck.output import match_text, match_zip, reserve_file, set_zip_comment
from fnocheck.reports.report import Report

from .onnx_export import OnnxModule
from .predictor import Predictor

_MARKER = "Exported by fnocheck"
_RECOGNIZERS = {".pt2": match_zip(_MARKER.encode()), ".onnx": match_text(_MARKER)}
_ONNX_MODULES = ("onnx", "onnxruntime", "onnxscript")


@dataclass(frozen=True)
class Export:
    """The result of an export.

    Attributes:
        report: the comparison of the file with the model. The file was written only if it passed.
        signature: the dtypes and shapes of the input and the output.
    """

    report: Report
    signature: str


def export_model(predictor: Predictor, reference: Predictor, path: Path, grid: tuple[int, ...] | None) -> Export:
    """Export `predictor` for `grid` and any batch size, and write it to `path` if it agrees with `reference`.

    Both are loaded from the same checkpoint, since an export may change the algorithm of the first.

    Raises:
        ValueError: if `path` has another suffix or is a user's file, or a package for ONNX is missing.
    """
    suffix = path.suffix.lower()
    if suffix not in _RECOGNIZERS:
        raise ValueError(f"--out must end in {' or '.join(_RECOGNIZERS)}, got {path}")
    if suffix == ".onnx":
        if missing_names := [name for name in _ONNX_MODULES if not find_spec(name)]:
            raise ValueError(f"ONNX needs {', '.join(missing_names)}; install it with: pip install 'fnocheck[onnx]'")
        predictor.use_matrix_transforms()
    with reserve_file(path, _RECOGNIZERS[suffix]) as write_file, tempfile.TemporaryDirectory() as directory:
        reference_model, example = reference.create_example(grid)
        with torch.no_grad():
            output = reference_model(example)
        temporary_path = Path(directory, f"model{suffix}")
        (_save_onnx if suffix == ".onnx" else _save_program)(*predictor.create_example(grid), temporary_path)
        report = fnocheck.compare_models(reference_model, temporary_path, example, device="cpu")
        if report.exit_code == 0:
            write_file(temporary_path.read_bytes())
    return Export(report, " -> ".join(_describe_tensor(tensor, suffix == ".onnx") for tensor in (example, output)))


def _trace_model(model: nn.Module, example: Tensor) -> torch.export.ExportedProgram:
    return torch.export.export(model, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))


def _save_program(model: nn.Module, example: Tensor, path: Path) -> None:
    torch.export.save(_trace_model(model, example), path)
    set_zip_comment(path, _MARKER.encode())


def _save_onnx(model: nn.Module, example: Tensor, path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns about each operator of torchvision
    traced_model = _trace_model(OnnxModule(model, example.is_complex()).eval(), _split_parts(example))
    program = torch.onnx.export(traced_model, input_names=["input"], output_names=["output"], verbose=False)
    assert program is not None
    program.rename_axes({str(program.model.graph.inputs[0].shape[0]): "batch"})  # type: ignore[index]
    program.model.producer_name = _MARKER
    program.save(path, external_data=False)


def _split_parts(tensor: Tensor) -> Tensor:
    """Return `tensor` as ONNX stores it: a complex one has a last axis for the real and imaginary parts."""
    return torch.view_as_real(tensor).clone() if tensor.is_complex() else tensor


def _describe_tensor(tensor: Tensor, is_onnx: bool) -> str:
    tensor = _split_parts(tensor) if is_onnx else tensor
    return f"{str(tensor.dtype).removeprefix('torch.')} (batch, {', '.join(map(str, tensor.shape[1:]))})"
