"""Only a `raise` statement in the subject's own code marks a case as unsupported."""

import numbers
import runpy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fnocheck import CLAIMS, run_claim


def check_first_case(claim_id, function, **attributes):
    """Return the status of a subject whose method calls `function`."""
    claim = CLAIMS[claim_id]
    subject = SimpleNamespace(**{claim.needs[0]: lambda *_: function()}, **attributes)
    return run_claim(replace(claim, pinned=claim.pinned[:1], strategy=None), subject, shrink=False).status


def raise_unsupported():
    raise NotImplementedError("not supported")


def raise_unsupported_in_thread():
    with ThreadPoolExecutor(1) as executor:
        executor.submit(raise_unsupported).result()


def reject_lattice():
    raise ValueError("modes collide")


@pytest.mark.parametrize(
    "claim_id",
    [
        "spectral.modes",
        "spectral.model_equivariance",
        "lattice.sums",
        "lattice.layer_modes",
        "stepper.linear",
        "picard.continuous_linear",
    ],
)
@pytest.mark.parametrize(
    ("function", "status"),
    [
        (raise_unsupported, "unsupported"),
        (raise_unsupported_in_thread, "unsupported"),
        (lambda: torch.nn.functional.pad(torch.ones(1, 1, 3), (0, 1, 0, 0, 0, 0), mode="circular"), "error"),
        (lambda: torch.nn.Module()(1), "error"),
        (lambda: torch.ones(2, dtype=torch.cfloat).relu(), "error"),
        (lambda: numbers.Complex.conjugate(1), "error"),
    ],
    ids=["own", "own, in a thread", "torch, native", "torch, Python", "torch, dtype", "standard library"],
)
def test_not_implemented_error_is_unsupported_only_in_own_code(claim_id, function, status):
    assert check_first_case(claim_id, function, packages=("torch",)) == status


@pytest.mark.parametrize(
    ("claim_id", "function", "status"),
    [
        ("lattice.collisions", reject_lattice, "unsupported"),
        ("lattice.sums", reject_lattice, "error"),
        ("lattice.collisions", lambda: np.ones(3) + np.ones(4), "error"),
        ("lattice.collisions", lambda: np.stack([]), "error"),
    ],
)
def test_value_error_is_unsupported_only_in_own_code_on_a_lattice_that_aliases(claim_id, function, status):
    assert check_first_case(claim_id, function) == status


@pytest.mark.parametrize(("packages", "status"), [((), "error"), (("layers",), "unsupported")])
def test_installed_package_is_own_code_only_if_listed(packages, status, tmp_path, monkeypatch):
    directory = tmp_path / "site-packages"
    (metadata_directory := directory / "layers-1.dist-info").mkdir(parents=True)
    (metadata_directory / "METADATA").write_text("Name: layers\nVersion: 1\n")
    (metadata_directory / "RECORD").write_text("layers.py,,\n")
    (directory / "layers.py").write_text("raise NotImplementedError\n")
    monkeypatch.syspath_prepend(directory)
    function = lambda: runpy.run_path(str(directory / "layers.py"))  # noqa: E731
    assert check_first_case("spectral.modes", function, packages=packages) == status
