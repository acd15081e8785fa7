"""Measures the size at which a matrix product and an FFT take the same time, on which method="auto" is based."""

from functools import partial

import torch
from timing import measure_median_times

from fnocheck.impl import Lattice, SpectralConvolution, box


def run_forward_and_backward(layer: SpectralConvolution, field: torch.Tensor) -> None:
    layer(field).sum().backward()


def main() -> None:
    print("points  functions per bit of the size, and the FFT's time over the matrix's (forward and backward)")
    for size in (256, 1024, 4096):
        field = torch.randn(16, 16, size, requires_grad=True)
        cells = []
        for functions_per_bit in (2, 4, 8, 16, 24):
            modes = box(1, functions_per_bit * size.bit_length() // 2 - 1)
            points = Lattice([1], size)
            layers = (
                SpectralConvolution(modes, points, channels_in=16, channels_out=16, method=method)
                for method in ("fft", "matrix")
            )
            fft_time, matrix_time = measure_median_times(
                *(partial(run_forward_and_backward, layer, field) for layer in layers), seconds=0.5
            )
            cells.append(f"{functions_per_bit:4}: {fft_time / matrix_time:4.2f}")
        print(f"{size:6}", *cells)


if __name__ == "__main__":
    main()
