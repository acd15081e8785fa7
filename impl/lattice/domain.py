"""The description of real data on a grid that a `GridFNO` needs: padding, normalisation and symmetries."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from ..arguments import validate_choice, validate_finite, validate_integer, validate_positive

MAX_PADDING = 4


@dataclass(frozen=True)
class Symmetry:
    """A map of the domain, and a sign, that turn a pair of input and target into another pair.

    Attributes:
        axes: (j,) for the reflection x_j -> 1 - x_j, or (i, j) for the exchange of two axes.
        sign: the factor of every input and target.

    Examples:
        >>> from fnocheck.impl import Symmetry
        >>> Symmetry((0,), sign=-1).describe()
        'the reflection of axis 1 with a change of sign'
    """

    axes: tuple[int] | tuple[int, int]
    sign: Literal[1, -1] = 1

    def __post_init__(self) -> None:
        validate_choice("sign", self.sign, (1, -1))

    def move_values(self, values: Tensor) -> Tensor:
        """Reverse or exchange the spatial axes of `values`, (batch, channels, *grid). This is its own inverse."""
        if len(self.axes) == 1:
            return values.flip(2 + self.axes[0])
        return values.transpose(2 + self.axes[0], 2 + self.axes[-1])

    def describe(self) -> str:
        """Return a phrase for the user, with the axes numbered from 1."""
        numbers = " and ".join(str(axis + 1) for axis in self.axes)
        description = f"the reflection of axis {numbers}" if len(self.axes) == 1 else f"the exchange of axes {numbers}"
        return description + (" with a change of sign" if self.sign < 0 else "")


@dataclass(frozen=True, kw_only=True)
class GridDomain:
    """The properties of a data set that are not trained.

    Attributes:
        padding: for each axis, the fraction of its length that is appended. It is 0 for a periodic axis.
        offsets: for each axis, the number s for which the point k of n lies at (k + s) / n. It is 1/2 if a reflection
            reverses the points, and 0 if the grid has the first end of the axis and lacks the last.
        input_means: the mean of each input channel.
        input_scales: the standard deviation of each input channel.
        output_means: the mean of each output channel, or of its difference from the input if `is_residual`.
        output_scales: the corresponding standard deviations.
        is_residual: whether the leading input channels are added to the output.
        symmetries: the symmetries of the data.

    Raises:
        ValueError: if the lengths of the attributes do not match, or a value is out of range.

    Examples:
        >>> from fnocheck.impl import GridDomain
        >>> domain = GridDomain(padding=(0.25, 0), offsets=(0, 0))
        >>> domain.pad_shape((16, 16))
        (20, 16)
    """

    padding: tuple[float, ...]
    offsets: tuple[float, ...]
    input_means: tuple[float, ...] = (0.0,)
    input_scales: tuple[float, ...] = (1.0,)
    output_means: tuple[float, ...] = (0.0,)
    output_scales: tuple[float, ...] = (1.0,)
    is_residual: bool = False
    symmetries: tuple[Symmetry, ...] = ()

    def __post_init__(self) -> None:
        for first, second in (
            ("padding", "offsets"),
            ("input_means", "input_scales"),
            ("output_means", "output_scales"),
        ):
            lengths = len(getattr(self, first)), len(getattr(self, second))
            if lengths[0] != lengths[1]:
                raise ValueError(f"{first} and {second} must have the same length, got {lengths}")
        if not all(0 <= fraction <= MAX_PADDING for fraction in self.padding):
            raise ValueError(f"each entry of padding must be in [0, {MAX_PADDING}], got {self.padding}")
        for value in (*self.offsets, *self.input_means, *self.output_means):
            validate_finite("each offset and mean", value)
        for value in (*self.input_scales, *self.output_scales):
            validate_positive("each scale", value)
        for symmetry in self.symmetries:
            for axis in symmetry.axes:
                validate_integer("each axis of a symmetry", axis, 0, len(self.padding) - 1)
        if self.is_residual and len(self.output_means) > len(self.input_means):
            raise ValueError(
                f"is_residual needs at least {len(self.output_means)} input channels, got {len(self.input_means)}"
            )

    def pad_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the shape of a grid after padding, which is rounded to whole points."""
        return tuple(size + int(size * fraction + 0.5) for size, fraction in zip(shape, self.padding, strict=True))
