"""Parsing of --axes, and transposition by axis name."""

import pytest
import torch

from fnocheck.impl.data.axes import get_spatial_axes, name_spatial_axes, parse_axes, transpose_axes


def test_parse_axes_returns_canonical_names():
    assert parse_axes(" Batch, t,y , x,channels") == ("sample", "time", "y", "x", "channel")
    assert get_spatial_axes(parse_axes("y,sample,x")) == name_spatial_axes(2) == ("x", "y")
    assert get_spatial_axes(parse_axes(["x10", "x2", "sample"])) == ("x2", "x10")
    assert name_spatial_axes(4) == ("x1", "x2", "x3", "x4")


@pytest.mark.parametrize(
    ("text", "message"),
    [("sample,w", "got 'w'"), ("", "got ''"), ("x,x", "once"), ("sample,time", "spatial axis"), ("x,x2", "either")],
)
def test_parse_axes_rejects_invalid_lists(text, message):
    with pytest.raises(ValueError, match=message):
        parse_axes(text)


def test_transpose_axes_permutes_inserts_and_removes_axes():
    array = torch.arange(24).view(2, 1, 3, 4)
    actual = transpose_axes("u", array, ("y", "channel", "time", "x"), ("sample", "time", "x", "y"))
    assert torch.equal(actual, array[:, 0].permute(1, 2, 0)[None])
    with pytest.raises(ValueError, match=r"channel axis of u must have size 1, got 3 \(axis 2 "):
        transpose_axes("u", array, ("y", "time", "channel", "x"), ("time", "x", "y"))
    with pytest.raises(ValueError, match="names 2 axes, but u has 4"):
        transpose_axes("u", array, ("sample", "x"), ("sample", "x"))
