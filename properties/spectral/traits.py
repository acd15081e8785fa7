"""Conditions on a `LayerCase`, by their descriptions. A report names those that the failing cases share."""


def _create_axis_traits(description: str, condition: str) -> dict[str, str]:
    """Format `description` and `condition` for the axes 0, 1 and 2 and for the last axis."""
    axes = {"axis 0": 0, "axis 1": 1, "axis 2": 2, "the last axis": -1}
    return {description.format(name): condition.format(axis) for name, axis in axes.items()}


TRAITS = {
    "the data are real": "not complex_data",
    "the data are complex": "complex_data",
    **{f"d = {dim}": f"dim == {dim}" for dim in (1, 2, 3, 4)},
    "d > 1": "dim > 1",
    **_create_axis_traits("{} is odd", "grid[{}] % 2 == 1"),
    **_create_axis_traits("{} is even", "grid[{}] % 2 == 0"),
    "an axis before the last is odd": "any(grid[:-1] % 2 == 1)",
    "an axis is odd": "any(grid % 2 == 1)",
    "an axis is even": "any(grid % 2 == 0)",
    "the grid is not square": "any(grid != grid[0])",
    "an axis has more modes than points": "any(n_modes > grid)",
    "an axis has as many modes as points, or more": "any(n_modes >= grid)",
    "an axis has fewer modes than points": "any(n_modes < grid)",
    "an axis before the last has more modes than points": "any(n_modes[:-1] > grid[:-1])",
    "the last axis has fewer modes than points": "n_modes[-1] < grid[-1]",
    "an entry of n_modes is odd": "any(n_modes % 2 == 1)",
    "an entry of n_modes is even": "any(n_modes % 2 == 0)",
    "an entry of n_modes is 1": "any(n_modes == 1)",
    "an entry of n_modes is above 1": "any(n_modes > 1)",
    "an entry of n_modes is above 16": "any(n_modes > 16)",
    "an axis before the last has more than one mode": "any(n_modes[:-1] > 1)",
    "n_modes differs between axes": "any(n_modes != n_modes[0])",
    "the channel counts differ": "channels_in != channels_out",
    "there are several input channels": "channels_in > 1",
    "there are several output channels": "channels_out > 1",
    "an axis has a prime size": "any(prime(grid))",
    "an axis has more than 32 points": "any(grid > 32)",
}

RESIZING_TRAITS = TRAITS | {
    "an axis grows": "any(out_shape > grid)",
    "an axis shrinks": "any(out_shape < grid)",
    "an axis before the last is resized": "any(out_shape[:-1] != grid[:-1])",
    "an axis is resized": "any(out_shape != grid)",
    "an axis of the output is odd": "any(out_shape % 2 == 1)",
}
