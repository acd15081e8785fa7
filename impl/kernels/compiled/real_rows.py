"""The real Fourier transform along the last axis in float64, for one row in each lane of a panel.

A panel is an array that is one vector wide. It holds either the value at each point, or the element of each
wavenumber. An even number of points is transformed as half as many complex numbers, so rows never mix. Synthesis takes
the conjugates of the coefficients, so that both directions use the same DFT.
"""

from typing import Any

from .jit import DOUBLES, inline_function
from .stockham import compile_transform, load_element, rotate_element, store_element
from .vectors import DOUBLE_LANE_COUNT as LANE_COUNT
from .vectors import create_zeros, define_permutation, load_vector, store_vector

ELEMENT_SIZE = 2 * LANE_COUNT

LANE_ORDER = (0, 2, 1, 3)
"""The lane to which `exchange_lanes` moves each of four consecutive complex numbers, and conversely."""

exchange_lanes = define_permutation(lambda _: [0, 4, 2, 6, 1, 5, 3, 7])
"""Maps four complex numbers to an element of their real and imaginary parts, and back."""

transform_sequence = compile_transform(DOUBLES)

_exchange_halves = define_permutation(lambda _: [0, 1, 4, 5, 2, 3, 6, 7])


@inline_function
def _load_columns(source: Any, offset: int, rows: Any, stride: int) -> Any:
    """Return the four columns from `offset` on, each with the four `rows` in its lanes."""
    first, second = exchange_lanes(
        load_vector(source, offset + rows[0] * stride, LANE_COUNT),
        load_vector(source, offset + rows[1] * stride, LANE_COUNT),
    )
    third, fourth = exchange_lanes(
        load_vector(source, offset + rows[2] * stride, LANE_COUNT),
        load_vector(source, offset + rows[3] * stride, LANE_COUNT),
    )
    first, third = _exchange_halves(first, third)
    second, fourth = _exchange_halves(second, fourth)
    return first, second, third, fourth


@inline_function
def _store_rows(target: Any, offset: int, rows: Any, stride: int, vectors: Any) -> None:
    for index in range(LANE_COUNT):
        store_vector(vectors[index], target, offset + rows[index] * stride, LANE_COUNT)


@inline_function
def read_values(panel: Any, values: Any, rows: Any, size: int) -> None:
    """Copy the four `rows` of `values`, (rows, `size`), to `panel`."""
    stop = size - size % LANE_COUNT
    for point in range(0, stop, LANE_COUNT):
        _store_rows(panel, point * LANE_COUNT, (0, 1, 2, 3), LANE_COUNT, _load_columns(values, point, rows, size))
    for point in range(stop, size):
        for lane in range(LANE_COUNT):
            panel[point * LANE_COUNT + lane] = values[rows[lane] * size + point]


@inline_function
def write_values(values: Any, rows: Any, size: int, panel: Any) -> None:
    """Copy `panel` to the four `rows` of `values`, (rows, `size`)."""
    stop = size - size % LANE_COUNT
    for point in range(0, stop, LANE_COUNT):
        _store_rows(values, point, rows, size, _load_columns(panel, point * LANE_COUNT, (0, 1, 2, 3), LANE_COUNT))
    for point in range(stop, size):
        for lane in range(LANE_COUNT):
            values[rows[lane] * size + point] = panel[point * LANE_COUNT + lane]


@inline_function
def _combine_mirrored_elements(panel: Any, length: int, roots: Any, sign: float) -> None:
    """Map twice the DFT of a real sequence to that of its complex pairs if `sign` is 1, or back if it is -1.

    The even and the odd points correspond to the sum and the difference of element k and the conjugate of `length` - k.
    """
    for index in range(length // 2 + 1):
        element = load_element(panel, index * ELEMENT_SIZE)
        mirror = load_element(panel, (length - index) * ELEMENT_SIZE)
        real = element[0] + mirror[0]
        imaginary = element[1] - mirror[1]
        odd = rotate_element((element[0] - mirror[0], element[1] + mirror[1]), roots, index)
        store_element((real + sign * odd[1], sign * odd[0] - imaginary), panel, (length - index) * ELEMENT_SIZE)
        store_element((real - sign * odd[1], sign * odd[0] + imaginary), panel, index * ELEMENT_SIZE)


@inline_function
def synthesise_rows(
    panel: Any, spectra: Any, rows: Any, stride: int, block_count: int, size: int, roots: Any, scratch: Any
) -> None:
    """Write the values of the four `rows` of `spectra` to `panel`.

    A row has `block_count` elements, each with four wavenumbers in `LANE_ORDER`. The higher wavenumbers are 0.
    """
    for offset in range(0, block_count * ELEMENT_SIZE, ELEMENT_SIZE):
        for part in range(0, ELEMENT_SIZE, LANE_COUNT):
            columns = _load_columns(spectra, offset + part, rows, stride)
            _store_rows(panel, offset * LANE_COUNT + part, LANE_ORDER, ELEMENT_SIZE, columns)
    zeros = create_zeros(panel)
    for wavenumber in range(block_count * LANE_COUNT, size // 2 + 1):
        store_element((zeros, zeros), panel, wavenumber * ELEMENT_SIZE)
    store_vector(zeros, panel, LANE_COUNT, LANE_COUNT)  # the mean is real
    if size % 2 == 0:
        _combine_mirrored_elements(panel, size // 2, roots, 1.0)
        transform_sequence(panel, ELEMENT_SIZE, size // 2, roots, scratch)
        return
    for wavenumber in range(1, size // 2 + 1):
        real, imaginary = load_element(panel, wavenumber * ELEMENT_SIZE)
        store_element((real, zeros - imaginary), panel, (size - wavenumber) * ELEMENT_SIZE)
    transform_sequence(panel, ELEMENT_SIZE, size, roots, scratch)
    for point in range(size):
        store_vector(load_element(panel, point * ELEMENT_SIZE)[0], panel, point * LANE_COUNT, LANE_COUNT)


@inline_function
def analyse_rows(spectra: Any, rows: Any, stride: int, panel: Any, size: int, roots: Any, scratch: Any) -> None:
    """Write the DFT of the values in `panel`, times 2 if `size` is even, to the four `rows` of `spectra`."""
    if size % 2 == 0:
        transform_sequence(panel, ELEMENT_SIZE, size // 2, roots, scratch)
        store_element(load_element(panel, 0), panel, size // 2 * ELEMENT_SIZE)
        _combine_mirrored_elements(panel, size // 2, roots, -1.0)
    else:
        for point in range(size - 1, -1, -1):
            element = (load_vector(panel, point * LANE_COUNT, LANE_COUNT), create_zeros(panel))
            store_element(element, panel, point * ELEMENT_SIZE)
        transform_sequence(panel, ELEMENT_SIZE, size, roots, scratch)
    for offset in range(0, stride, ELEMENT_SIZE):
        for part in range(0, ELEMENT_SIZE, LANE_COUNT):
            columns = _load_columns(panel, offset * LANE_COUNT + part, LANE_ORDER, ELEMENT_SIZE)
            _store_rows(spectra, offset + part, rows, stride, columns)
