"""The axes, the coordinates and the nodes of a file of trajectories."""

import math

import numpy as np
import pytest
import torch

from fnocheck import impl
from fnocheck.impl.data.resampling import resample_to_nodes
from fnocheck.impl.data.trajectories import arrange_trajectories

X_NODES = 3 + np.arange(8) / 2
Y_NODES = -np.arange(10) / 4


def arrange_zeros(shape, axes=None, **coordinates):
    arrays = {"u": np.zeros(shape), "t": np.arange(5.0)} | coordinates
    return arrange_trajectories(
        {name: torch.tensor(array, dtype=torch.float64) for name, array in arrays.items()}, axes
    )


@pytest.mark.parametrize(
    ("shape", "axes", "coordinates", "grid", "spacings"),
    [
        ((3, 5, 1, 8), None, {}, (8,), (None,)),
        ((3, 1, 5, 8), None, {"x": X_NODES[:, None]}, (8,), (0.5,)),
        ((3, 5, 8), None, {"x": np.arange(9), "t": np.tile(np.arange(5), (3, 1))}, (8,), (1,)),
        ((3, 5, 8, 10, 1), None, {"x": X_NODES, "y": Y_NODES}, (8, 10), (0.5, 0.25)),
        ((3, 5, 10, 8), None, {"x": X_NODES, "y": Y_NODES}, (10, 8), (0.25, 0.5)),
        ((3, 5, 10, 8), None, dict(zip("xy", np.meshgrid(X_NODES, Y_NODES), strict=True)), (10, 8), (0.25, 0.5)),
        ((3, 5, 10, 8), None, {"x": np.stack(np.meshgrid(X_NODES, Y_NODES), -1)}, (10, 8), (0.25, 0.5)),
        ((3, 5, 8, 10), None, {"x": X_NODES[:, None] + 0 * Y_NODES}, (8, 10), (0.5, None)),
        ((3, 5, 2, 10), None, {"x1": [0, 3], "x2": Y_NODES}, (2, 10), (3, 0.25)),
        ((3, 5, 8, 8, 8), None, {"z": X_NODES}, (8, 8, 8), (None, None, 0.5)),
        ((3, 10, 8, 5, 1), "sample,y,x,time,channel", {"y": Y_NODES}, (8, 10), (None, 0.25)),
    ],
)
def test_axes_and_coordinates_are_read(shape, axes, coordinates, grid, spacings):
    data = arrange_zeros(shape, axes, **coordinates)
    assert (data.snapshots.u.shape, data.spacings) == ((3, 5, *grid), spacings)


@pytest.mark.parametrize(
    ("shape", "axes", "message"),
    [
        ((3, 5, 2, 32), None, "axis 2 of u.*2 species.*--axes sample,time,channel,x.*--axes sample,time,x,y"),
        ((3, 5, 32, 32, 3), None, "axis 4 of u.*--axes sample,time,x,y,channel.*--axes sample,time,x,y,z"),
        ((3, 5, 2, 32), "sample,time,channel,x", "axis 2 of u has 2 channels, but the model has one species"),
        ((3, 32, 5, 1), None, "pass --axes sample,x,time,channel"),
        ((5, 3, 5), None, "--axes time,sample,x or --axes sample,x,time"),
        ((3, 5, 32), "sample,time,x,y", "names 4 axes, but u has 3"),
    ],
)
def test_ambiguous_axes_are_named(shape, axes, message):
    with pytest.raises(ValueError, match=message):
        arrange_zeros(shape, axes)


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    ("operator", "function", "nodes"),
    [(impl.Torus(), lambda x, phase: torch.sin(2 * x + phase), nodes) for nodes in (torch.arange(24), torch.arange(25))]
    + [
        (impl.Rectangle(boundary=boundary), lambda x, phase, wave=wave: wave(3 * x) * phase.cos(), nodes)
        for boundary, wave, interior in (("neumann", torch.cos, ()), ("dirichlet", torch.sin, (torch.arange(1, 24),)))
        for nodes in (torch.arange(24) + 0.5, torch.arange(25), *interior)
    ],
)
def test_values_are_moved_to_the_operators_nodes(operator, function, nodes, noise):
    phases = torch.arange(400, dtype=torch.float64)[:, None]
    u = function(nodes.double() * operator.lengths[0] / 24, phases)
    u = u + noise * torch.randn(u.shape, generator=torch.Generator().manual_seed(0), dtype=u.dtype)
    expected = function(impl.Basis(operator, (24,)).nodes()[0], phases)
    torch.testing.assert_close(resample_to_nodes(operator, u, 1)[0], expected, rtol=0, atol=6 * noise + 1e-12)


def test_only_a_repeated_node_is_dropped():
    noise = torch.randn(100, 24, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    x = torch.linspace(-1, 1, 24, dtype=torch.float64)
    bump = torch.exp(-100 * x**2)[None]
    even_about_a_face = torch.cos(math.pi * x * 23 / 24)[None]
    for u in (noise, bump, even_about_a_face):
        assert resample_to_nodes(impl.Torus(), u, 1)[1] is None
    assert torch.equal(resample_to_nodes(impl.Torus(), torch.cat([noise, noise[:, :1]], dim=1), 1)[0], noise)
