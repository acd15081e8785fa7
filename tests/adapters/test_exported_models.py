"""`.pt2` and `.onnx` files as candidates: their declared limits, malformed files, and archives that could run code."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.export import Dim

from fnocheck import CLAIMS, run_claim
from fnocheck.adapters.models.exported_archive import load_exported_program
from fnocheck.adapters.models.pair import ModelPair
from fnocheck.properties.mutants.baseline_subjects import fno

PROGRAM = "models/model.json"


def collect_statuses(pair):
    names = ("example", "grids", "batches", "input_gradient", "parameter_gradient")
    return [run_claim(CLAIMS[f"model.same_{name}"], pair).status for name in names]


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    """Return the paths of the FNO's archives with static and with dynamic shapes."""
    model, example = fno.build_model()
    directory = tmp_path_factory.mktemp("archives")
    paths = directory / "static.pt2", directory / "dynamic.pt2"
    for path, shapes in zip(paths, [None, (dict.fromkeys((0, 2, 3), Dim.AUTO),)], strict=True):
        torch.export.save(torch.export.export(model, (example,), dynamic_shapes=shapes), path)
    return paths


def test_static_archive_skips_other_shapes(archives):
    model, example = fno.build_model()
    statuses = collect_statuses(ModelPair(model, archives[0], example))
    assert statuses == ["pass", "unsupported", "unsupported", "pass", "pass"]
    with pytest.raises(ValueError, match=r"must accept the example, which has the shapes \(1, 2, 12, 12\)"):
        ModelPair(model, archives[0], example[:1])


def test_dynamic_archive_is_compared_and_a_stale_one_located(archives):
    model, example = fno.build_model()
    assert set(collect_statuses(ModelPair(model, archives[1], example))) == {"pass"}
    model.blocks[1].spectral.positive_weight.data[:, :, 2, 1] *= 1.01
    (finding,) = run_claim(CLAIMS["model.same_example"], ModelPair(model, archives[1], example)).runs[0].findings
    assert "'blocks.1.spectral'" in finding.message
    assert finding.message.endswith("in mode (2, 1)")
    with pytest.raises(AssertionError, match="allowed"):
        exec(finding.script, {"reference": model, "example_input": example})


class MarkerWriter:
    """Creates the file `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def pickle_marker_writer(path):
    buffer = io.BytesIO()
    torch.save((MarkerWriter(path),), buffer)
    return buffer.getvalue()


def replace_field(content, key, value):
    """Return the JSON text `content` with `value` in each field `key`."""
    return json.dumps(
        json.loads(content, object_hook=lambda fields: fields | {key: value} if key in fields else fields)
    )


@pytest.mark.parametrize(
    ("member_name", "key", "value", "description"),
    [
        ("data/sample_inputs/model.pt", None, None, "sample inputs with a pickled object"),
        ("data/aotinductor/model/model.so", None, None, "a library compiled by AOTInductor"),
        ("data/weights/model_weights_config.json", "use_pickle", True, "a pickled weight"),
        (PROGRAM, "expr_str", "open('MARKER', 'w')", "the expression"),
        (PROGRAM, "expr_str", "Max('open(chr(120), chr(119))', 1)", "the expression"),
        (PROGRAM, "guards_code", ["open('MARKER', 'w')"], "the expression"),
        (PROGRAM, "target", "torch.save", "the operator 'torch.save'"),
        (PROGRAM, "target", "torch.ops.aten.from_file.default", "the operator"),
        (PROGRAM, "forward_arg_names", ["x=open('MARKER', 'w')"], "the name"),
        (PROGRAM, "parameter_name", "a\", open('MARKER', 'w'), \"", "the name"),
        (PROGRAM, "in_spec", '[1, {"type": "collections.defaultdict"}]', "an input or output of the type"),
    ],
)
def test_archive_with_code_is_refused(archives, tmp_path, monkeypatch, member_name, key, value, description):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(archives[1]) as source:
        members = {name: source.read(name) for name in source.namelist()}
    name = f"dynamic/{member_name}"
    members[name] = replace_field(members[name], key, value) if key else pickle_marker_writer(tmp_path / "MARKER")
    with zipfile.ZipFile("edited.pt2", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    with pytest.raises(ValueError, match=f"could run code: it has {description}"):
        load_exported_program(Path("edited.pt2"))
    assert [path.name for path in tmp_path.iterdir()] == ["edited.pt2"]


def test_malformed_archive_is_refused(archives, tmp_path):
    model, example = fno.build_model()
    path = tmp_path / "model.pt2"
    with pytest.raises(FileNotFoundError, match="does not exist"):
        ModelPair(model, path, example)
    path.write_bytes(archives[0].read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"must be a complete archive from torch\.export\.save, got BadZipFile"):
        ModelPair(model, path, example)
    torch.save(model.state_dict(), path)
    with pytest.raises(ValueError, match=r"the member models/model\.json is missing"):
        ModelPair(model, path, example)


@pytest.fixture
def write_onnx(tmp_path):
    """Return a function that writes the graph y = Neg(Tanh(x)) for an input of the given shape."""
    pytest.importorskip("onnxruntime")
    onnx = pytest.importorskip("onnx")

    def write_graph(shape):
        text = f"""<ir_version: 10, opset_import: ["": 18]>
            graph (float[{shape}] x) => (float[{shape}] y) {{ hidden = Tanh(x)\n y = Neg(hidden) }}"""
        onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write_graph


@pytest.mark.parametrize(("shape", "status"), [("2, 1, 8", "unsupported"), ("batch, 1, size", "pass")])
def test_onnx_declares_its_shapes_and_has_no_gradients(write_onnx, shape, status):
    pair = ModelPair(lambda x: -x.tanh(), write_onnx(shape), torch.randn(2, 1, 8))
    assert collect_statuses(pair) == ["pass", status, status, "unsupported", "unsupported"]


def test_onnx_takes_complex_arrays_as_pairs(write_onnx):
    def negate_tanh(x):
        return -torch.complex(x.real.tanh(), x.imag.tanh())

    path = write_onnx("batch, 1, size, 2")
    example = torch.randn(2, 1, 8, dtype=torch.cfloat)
    assert collect_statuses(ModelPair(negate_tanh, path, example))[:3] == ["pass"] * 3

    def drop_conjugate(x):
        return negate_tanh(x).conj()

    (finding,) = run_claim(CLAIMS["model.same_example"], ModelPair(drop_conjugate, path, example)).runs[0].findings
    with pytest.raises(AssertionError, match="allowed"):
        exec(finding.script, {"reference": drop_conjugate, "example_input": example})
    exec(finding.script, {"reference": negate_tanh, "example_input": example})


def test_onnx_difference_is_located(write_onnx):
    reference = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Softsign())
    pair = ModelPair(reference, write_onnx("batch, 1, size"), torch.randn(2, 1, 8))
    assert "the first layer that differs is '1'" in run_claim(CLAIMS["model.same_example"], pair).message


def test_unfit_onnx_file_is_refused(write_onnx):
    path = write_onnx("2, 1, 8")
    with pytest.raises(ValueError, match=r"must accept the example.*declares the shape \[2, 1, 8\]"):
        ModelPair(torch.tanh, path, np.ones((2, 1, 9), np.float32))
    with pytest.raises(ValueError, match="must have 2 inputs, as the example has, got 1: x"):
        ModelPair(torch.add, path, (torch.ones(2, 1, 8), torch.ones(2, 1, 8)))
    for content in (path.read_bytes()[:30], b""):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="must be a complete ONNX model"):
            ModelPair(torch.tanh, path, torch.ones(2, 1, 8))
