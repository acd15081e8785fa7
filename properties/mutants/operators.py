"""Faults injected into the operators and nonlinearities of Appendix B, and into their constants."""

from .source_mutant import SourceMutant

_AXES = "picard/axes.py"
_BASIS = "picard/basis.py"
_VOLUMES = "picard/finite_volumes.py"
_CONSTANTS = "picard/constants.py"
_MODEL = "picard/model.py"
_REACTIONS = "picard/reactions.py"

_FAULTS = (
    # The operators
    (
        "walls_ignore_length",
        "every box has the eigenvalues of (0, π)",
        _AXES,
        "frequencies.square()",
        "self.wavenumbers.square()",
    ),
    (
        "walls_on_faces",
        "the nodes are half a cell too far left",
        _AXES,
        "(create_indices(size) + 0.5)",
        "create_indices(size)",
    ),
    (
        "order_ignored",
        "the order of the operator is ignored",
        _BASIS,
        "self.base_eigenvalues ** (operator.order / 2)",
        "self.base_eigenvalues",
    ),
    ("robin_sign", "γ of the Robin condition has the wrong sign", _VOLUMES, "] + float(cond", "] - float(cond"),
    (
        "dirichlet_far",
        "a Dirichlet end lies a full cell from the first centre",
        _VOLUMES,
        "+= conductances[end]",
        "+= conductances[end] / 2",
    ),
    ("diffusion_inverted", "1/a replaces a", _VOLUMES, "[1 / value for", "[value for"),
    ("potential_positive", "the negative part of V is dropped", _VOLUMES, "np.diff(mass)", "np.diff(mass).clip(0)"),
    ("singularity_unscaled", "the integral of a singularity lacks 1/(1 − p)", _VOLUMES, " / (1 - exponent)", ""),
    ("delta_halved", "a delta potential has half its strength", _VOLUMES, "[strength, 1]", "[strength / 2, 1]"),
    (
        "cells_stepwise",
        "between two centres a query returns the value at the left centre",
        _VOLUMES,
        "fraction[..., None]",
        "0.0",
    ),
    # C_S
    ("norm_one", "C_S is always 1", _CONSTANTS, "return product", "return torch.ones_like(product)"),
    ("norm_at_ends", "C_S is evaluated only at t = T", _CONSTANTS, "[(0, max_s)]", "[(max_s, max_s)]"),
    ("norm_one_axis", "C_S is that of the last axis", _CONSTANTS, "product = product * torch", "product = torch"),
    (
        "norm_unused",
        "(12) is checked instead of (17)",
        _MODEL,
        "contraction(self.semigroup_norm(grid))",
        "contraction()",
    ),
    # The nonlinearities
    (
        "slope_signed",
        "L is the largest F′, not the largest |F′|",
        _CONSTANTS,
        "return max_slope",
        "return float(torch.func.grad(lambda u: compute_values(*mesh[:-1], u).sum())(mesh[-1]).max())",
    ),
    ("slope_on_mesh", "L is the steepest secant on a mesh", _CONSTANTS, "return max_slope", "return max_secant"),
    (
        "power_too_high",
        "a power has the exponent p + 1",
        _REACTIONS,
        "u.sign() * u.abs() ** exponent",
        "u.abs() ** (exponent + 1)",
    ),
    ("time_frozen", "F(t, x, u) always receives t = 0", _REACTIONS, "reaction(t, x, u)", "reaction(0 * t, x, u)"),
    (
        "time_restarts",
        "F(t, x, u) receives the time within the block",
        _MODEL,
        "(block + fractions)",
        "fractions",
    ),
    (
        "coordinates_swapped",
        "F(t, x, u) receives its coordinates in reverse order",
        _REACTIONS,
        "nodes(like)",
        "nodes(like)[::-1]",
    ),
)

MUTANTS = tuple(SourceMutant(f"picard.{name}", *rest) for name, *rest in _FAULTS)
