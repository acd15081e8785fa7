"""Claims without a subject have no mutants. Each of them must fail on a fault injected into the code it checks."""

from fractions import Fraction
from importlib import import_module

import pytest

from fnocheck.properties import CLAIMS, Status, run_claim
from fnocheck.properties.families import Family
from fnocheck.properties.lattice import elliptic, integration, jets, reconstruction
from fnocheck.properties.lattice import errata as lattice_errata
from fnocheck.properties.picard import errata, oracles
from fnocheck.reference.lattice import fields, forward, generating_functions, regularity, sequences, sets, worst_case
from fnocheck.reference.picard import bounds, closed_form, linear_solutions, nets


def scale_result(factor):
    """Return a decorator that multiplies a function's result by `factor`."""
    return lambda original: lambda *arguments: original(*arguments) * factor


FAULTS = {
    "certificate.proved_digits": (
        import_module("fnocheck.reference.picard.solve"),
        "_format_digits",
        lambda original: lambda value, digits: original(value * (1 + value.context.mpf(10) ** (2 - digits)), digits),
    ),
    "picard.oracles_agree": (closed_form, "compute_fejer_weight", scale_result(1 + Fraction(1, 10**20))),
    "picard.entropy_net": (nets, "count_cells", lambda original: lambda *arguments: max(1, original(*arguments) - 1)),
    "picard.entropy_count": (bounds, "compute_entropy_bound", scale_result(0.99)),
    "picard.scaling_rules": (bounds, "select_depth", scale_result(2)),
    "picard.deviation": (bounds, "compute_deviation_bound", scale_result(0.99)),
    "picard.dirichlet_continuity": (linear_solutions, "evaluate_dirichlet_tent", scale_result(0.999)),
    "picard.erratum_continuity": (linear_solutions, "evaluate_dirichlet_constant", lambda _: lambda x, time: 1.0),
    "picard.erratum_short_time": (errata, "sup", scale_result(2)),
    "picard.erratum_fractional": (errata, "compute_lowest_eigenvalue", scale_result(-1)),
    "picard.erratum_local_error": (oracles, "compute_fixed_point", scale_result(0.5)),
    "picard.erratum_entropy": (linear_solutions, "compute_solution_factor", scale_result(0.99)),
    "picard.erratum_deviation": (errata, "compute_deviation_quantile", scale_result(Fraction(1, 4))),
    "lattice.stirling": (sequences, "compute_fubini", scale_result(2)),
    "lattice.stirling_bound": (sequences, "compute_stirling", scale_result(2)),
    "lattice.fubini_bound": (sequences, "compute_fubini_bound", scale_result(Fraction(101, 100))),
    "lattice.gamma_x": (sequences.Growth, "compute_bell_x", scale_result(2)),
    "lattice.generating_functions": (generating_functions, "_convert_fraction", scale_result(2)),
    "lattice.gamma_x_bound": (sequences.Growth, "compute_gamma_x_bound", scale_result(Fraction(99, 100))),
    "lattice.gamma_y": (sequences.Growth, "compute_gamma_y", scale_result(2)),
    "lattice.leibniz_sums": (sequences, "compute_stirling_sum", scale_result(2)),
    "lattice.gap": (integration, "compute_squared_modulus", lambda _: lambda values: values**2),
    "lattice.norm_conversion": (integration, "compute_radius", scale_result(2)),
    "lattice.norm_bounds": (worst_case, "compute_stirling", scale_result(2)),
    "lattice.field_constant": (fields.Field, "_sum_over_subsets", scale_result(0.99)),
    "lattice.reciprocal": (regularity, "bound_reciprocal_derivative", scale_result(0.99)),
    "lattice.erratum_two_crosses": (lattice_errata, "list_modes", scale_result(2)),
    "lattice.erratum_norms": (integration, "compute_radius", scale_result(2)),
    "lattice.erratum_square": (integration, "compute_squared_modulus", scale_result(0)),
    "lattice.erratum_support": (
        jets,
        "compute_exact_derivative",
        lambda original: lambda *arguments, **options: 1 + original(*arguments, **options),
    ),
    "lattice.erratum_chain_rule": (forward, "differentiate", scale_result(2j)),
    "lattice.erratum_discretised": (forward, "differentiate", scale_result(0)),
    "lattice.erratum_embedding": (sets, "build_lattice", lambda _: lambda vector, size: sets.build_grid([size // 2])),
    "lattice.erratum_forcing": (elliptic, "compute_profile_moment", scale_result(0)),
    "lattice.erratum_positivity": (fields.Field, "compute_values", scale_result(2)),
    "lattice.erratum_parameters": (regularity, "count_parameters", scale_result(2)),
    "lattice.erratum_point_count": (reconstruction, "is_reconstructing", lambda _: lambda *arguments: True),
}


@pytest.mark.parametrize("claim_id", [claim.id for claim in CLAIMS.values() if not claim.needs])
def test_claim_fails_on_injected_fault(claim_id, monkeypatch):
    owner, attribute, inject_fault = FAULTS[claim_id]
    monkeypatch.setattr(owner, attribute, inject_fault(getattr(owner, attribute)))
    assert run_claim(CLAIMS[claim_id], shrink=False).status == Status.FAIL


def test_erratum_statement_starts_with_the_class_of_its_family():
    prefixes = {Family.ERRATA: "Error", Family.MISPRINTS: "Misprint", Family.REMARKS: "Remark"}
    for claim in CLAIMS.values():
        expected = claim.statement.partition(": ")[0] if claim.kind == "erratum" else None
        assert prefixes.get(claim.family) == expected, claim.id
