"""The claims about every `spectral_layer`: its pinned conventions, and its invariants with the most basic first."""

from collections.abc import Iterator
from functools import partial

from fnocheck.core.causes import Cause

from ..engine.claim import Claim, Subject
from ..engine.measurements import Equality, Inequality
from ..families import Family
from ..pinned_conventions import ConventionsCase, compare_conventions
from . import cases, conventions, diagnosis, downsampling, invariants, nonlinear_laws, traits
from .claim_factory import SOURCE, create_layer_claim
from .grid_probe import GridProbe


def _check_resizing_and_nyquist(probe: GridProbe) -> Iterator[Inequality]:
    yield from invariants.check_resizing(probe)
    yield from downsampling.check_output_nyquist(probe)


def _check_conventions(subject: Subject, case: ConventionsCase) -> Iterator[Equality]:
    return compare_conventions(subject, "spectral_layer", conventions.CONVENTIONS)


pinned_conventions = Claim(
    id="spectral.conventions",
    family=Family.LAWS,
    kind="identity",
    source=SOURCE,
    statement="The layer has each convention that the subject pins: its bias, the window of an even n_modes, and the "
    "treatment of the Nyquist mode and of modes that a grid does not resolve.",
    hypotheses="`fnocheck describe` prints the values to pin.",
    check=_check_conventions,
    needs=("spectral_layer", "conventions"),
    pinned=(ConventionsCase(),),
    cause=Cause.CONVENTION,
)
linearity = create_layer_claim(
    "linearity",
    invariants.check_linearity,
    Cause.NONLINEAR,
    "Apart from its bias the layer is linear, over the complex numbers for complex data: on noise, constants and "
    "impulses, and at scales from 2⁻³⁰ to 2²⁰. It is not the zero map.",
)
diagonal = create_layer_claim(
    "diagonal",
    invariants.check_diagonality,
    Cause.MISPLACED,
    "The layer maps each mode to itself, times a matrix on the channels. That multiplier, measured on one input, "
    "predicts the output for another. With a fourier_nonlinearity, each output mode depends only on that input mode.",
    nonlinear_laws.check_locality,
)
equivariance = create_layer_claim(
    "equivariance",
    invariants.check_equivariance,
    Cause.MISPLACED,
    "A shift of the input along any axis causes the same shift of the output.",
)
modes = create_layer_claim(
    "modes",
    invariants.check_modes,
    Cause.WINDOW,
    "Every resolved mode with |k_j| < n_modes[j]/2 on each axis passes, and none with |k_j| > n_modes[j]/2 on some "
    "axis. A declared mode_window replaces that box. With a fourier_nonlinearity and no declared window, each mode "
    "below a mixed mode is mixed.",
    nonlinear_laws.check_window,
    hypotheses="The modes ±n_modes[j]/2 of an even count, and the Nyquist mode, are conventions. A mode counts as "
    "missing only if it is zero under six seeds, so the probability of a false positive is below 10⁻¹² per case.",
)
symmetry = create_layer_claim(
    "symmetry",
    invariants.check_symmetry,
    Cause.WINDOW,
    "Along an axis with an odd n_modes[j], the mode with −k_j passes if that with k_j does.",
)
channels = create_layer_claim(
    "channels",
    invariants.check_weights,
    Cause.WEIGHTS,
    "On every mode of the window, each output channel depends on each input channel, or on exactly those that "
    "channel_mixing declares. In a linear layer no two channels share their weights, nor do all modes along an axis.",
    nonlinear_laws.check_channels,
)
grids = create_layer_claim(
    "grids",
    invariants.check_grid_independence,
    Cause.GRID,
    "One layer has the same multiplier on every grid.",
    hypotheses="The Nyquist mode is a convention. Modes of the window that the grid does not resolve are either all "
    "dropped, or all added to the bins of their aliases.",
)
resizing = create_layer_claim(
    "resizing",
    _check_resizing_and_nyquist,
    Cause.RESIZE,
    "apply(x, out_shape) samples the same output function on a finer or a coarser grid: every mode that both resolve "
    "keeps its frequency, amplitude and phase, and no other mode is mapped to a wrong bin.",
    hypotheses="The amplitude of the input's Nyquist mode is a convention. A mode at the output's Nyquist frequency is "
    "dropped or sampled; only a layer that rescales the former on upsampling may halve the latter. Modes beyond it are "
    "either all dropped or all sampled.",
    pinned=(*cases.RESIZING_CASES, *cases.DOWNSAMPLING_CASES, *cases.FOUR_DIMENSIONAL_RESIZING_CASES),
    strategy=cases.draw_layer(resized=True),
    traits=traits.RESIZING_TRAITS,
)
history = create_layer_claim(
    "history",
    invariants.check_history,
    Cause.HISTORY,
    "The output does not depend on earlier calls, on this grid or on others.",
    invariants.check_history,
    pinned=(*cases.SINGLE_GRID_CASES[::3], *cases.FOUR_DIMENSIONAL_CASES[::3]),
    explain=partial(diagnosis.diagnose_independent_check, invariants.check_history),
)
precision = create_layer_claim(
    "precision",
    invariants.check_precision,
    Cause.PRECISION,
    "Sums and the multiplier are exact up to the rounding of the declared dtype, so no intermediate value has fewer "
    "bits.",
)
