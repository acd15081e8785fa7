"""CPU kernels that numba compiles: in float32 for training the lattice FNO, and in float64 for the heat solver.

Loading them takes half a second, so callers import them on first use. They import by the absolute name, because numba's
cache refers to it.
"""
