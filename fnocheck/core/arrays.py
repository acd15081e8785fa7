"""The types in which the claims and a subject exchange data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

Shape = tuple[int, ...]
"""One size for each spatial axis."""


def sup(array: Array) -> float:
    """Return the supremum norm of `array`, which is its largest absolute value.

    Parameters:
        array: a real or complex array of any shape, with at least one element.

    Returns:
        The largest absolute value of an element.

    Examples:
        >>> import numpy as np
        >>> from fnocheck.properties.engine.measurements import sup
        >>> sup(np.array([1.0, -3.0, 2.0]))
        3.0
    """
    return float(np.abs(array).max())
