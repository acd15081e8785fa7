"""Faults injected into the FNO for data on a grid."""

from .source_mutant import SourceMutant

_MODEL = "lattice/grid_model.py"

_FAULTS = (
    (
        "padding_in_points",
        "the padding has the same number of points on every grid",
        "lattice/domain.py",
        "int(size * fraction + 0.5)",
        "int(8 * fraction + 0.5)",
    ),
    (
        "padding_before",
        "the padding precedes the data, and the crop does not",
        _MODEL,
        "(padded_size - size, 0)",
        "(0, padded_size - size)",
    ),
    (
        "reflection_shifted",
        "a reflection leaves the positions of the points unchanged",
        _MODEL,
        "1 - axes[first].flip(0)",
        "axes[first]",
    ),
    (
        "symmetries_not_reversed",
        "symmetries are undone in the order of their application",
        _MODEL,
        "in reversed(symmetries)",
        "in symmetries",
    ),
    (
        "output_sign_kept",
        "a symmetry's sign is not removed from the output",
        _MODEL,
        "self._get_sign(flags) * output",
        "output",
    ),
    (
        "views_not_averaged",
        "the prediction for the reflected input is ignored",
        _MODEL,
        "(outputs[0] + outputs[1]) / 2",
        "outputs[0]",
    ),
    (
        "augmented_order",
        "an augmented batch is returned in the order of its groups",
        _MODEL,
        "decoded[order.argsort()]",
        "decoded",
    ),
    (
        "refinement_wraps",
        "a coarse input is interpolated periodically on every axis",
        _MODEL,
        "0 if is_periodic else size - 1",
        "0",
    ),
)

MUTANTS = tuple(SourceMutant(f"lattice.{name}", *rest) for name, *rest in _FAULTS)
