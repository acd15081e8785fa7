"""Equivalent mutants, which change an algorithm but not its result. A failure on one is a false positive."""

from .source_mutant import SourceMutant

_METHOD_SELECTION = "return is_within_limit and function_count <= 8 * (fft_size or point_count).bit_length()"
_SCAN = "up_sweep = [(span, span - 1) for span in self.decays]"
# The rounding error of the sequential loop grows with the number of steps, so it is equivalent only on short grids.
_RECURRENCE = """if self.steps > 64:
            for span, decay in self.decays.items():
                terms = torch.cat([terms[:, :span], terms[:, span:] + decay * terms[:, :-span]], dim=1)
            return terms
        states = [terms[:, 0]]
        for gain in terms[:, 1:].unbind(1):
            states.append(self.decays[1] * states[-1] + gain)
        return torch.stack(states, dim=1)"""
_TABLE_LOOKUP = "slope_rows.gather(2, cells)"
_MEAN_OF_CUTOFFS = "sum((axis.wavenumbers <= n).double() for n in range(axis.cutoff + 1)) / (axis.cutoff + 1)"

_EQUIVALENT_EDITS = (
    ("unchanged", "the unmodified library", "kernels/method.py", _METHOD_SELECTION, _METHOD_SELECTION),
    ("always_fft", "every transform is an FFT", "kernels/method.py", _METHOD_SELECTION, "return False"),
    (
        "always_matrix",
        "every transform is a matrix product",
        "kernels/method.py",
        _METHOD_SELECTION,
        "return is_within_limit",
    ),
    (
        "plain_recurrence",
        "a loop over time, or beyond 64 steps recursive doubling, replaces the scan",
        "picard/duhamel.py",
        _SCAN,
        _RECURRENCE,
    ),
    (
        "fejer_kernel_sum",
        "m_N is the mean of N + 1 sharp cutoffs",
        "picard/basis.py",
        "        return TAPERS[",
        f"        return {_MEAN_OF_CUTOFFS} if self.taper == 'fejer' else TAPERS[",
    ),
    (
        "indexed_look_up",
        "ρ reads its table by indexing instead of `gather`",
        "picard/nonlinearity.py",
        _TABLE_LOOKUP,
        "slopes[torch.arange(len(cells), device=cells.device)[:, None, None], cells]",
    ),
    (
        "other_eigensolver",
        "a different LAPACK routine computes the eigenvectors",
        "picard/finite_volumes.py",
        '"stev"',
        '"stemr"',
    ),
    (
        "modes_reversed",
        "the cross lists its modes in reverse order",
        "lattice/index_sets.py",
        "torch.from_numpy(modes)",
        "torch.from_numpy(modes).flip(0)",
    ),
    (
        "last_collision",
        "the last colliding pair is reported instead of the first",
        "lattice/points.py",
        "]).flatten()",
        "]).flatten().flip(0)",
    ),
    (
        "gelu_by_erf",
        "GELU is computed from erf",
        "lattice/layers.py",
        '"gelu": apply_gelu',
        '"gelu": lambda x: x * (1 + torch.erf(x / 2**0.5)) / 2',
    ),
)

CONTROLS = tuple(SourceMutant(f"control.{name}", *rest) for name, *rest in _EQUIVALENT_EDITS)
UNCHANGED = CONTROLS[0]
