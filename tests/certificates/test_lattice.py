"""The a priori bounds on the derivatives of a lattice FNO."""

import pytest

from fnocheck import impl
from fnocheck.properties.studies.lattice.certificate import certify
from fnocheck.properties.studies.lattice.problem import Problem


@pytest.mark.parametrize("complex_data", [True, False])
@pytest.mark.parametrize(
    "options", [{"widths": (1, 1)}, {"lifting_widths": (3,), "projection_widths": (2,), "activation": "tanh"}]
)
def test_measured_derivatives_are_within_both_bounds(complex_data, options):
    model = impl.LatticeFNO(
        impl.hyperbolic_cross(2, 9), impl.Lattice([1, 721], 256), complex_data=complex_data, **options
    )
    derivatives = certify(model).derivatives
    assert {derivative.variable for derivative in derivatives} == {"x", "y"}
    assert all(0 < derivative.measured <= derivative.sharper <= derivative.simpler for derivative in derivatives)


def test_measured_derivatives_are_bounded_in_eight_dimensions():
    problem = Problem(dim=8, field_bound="256", rho=tuple(f"1/{j * j}" for j in range(1, 9)), eta=0.01)
    model = impl.LatticeFNO(
        problem.create_field().modes, impl.Lattice([1, 25, 92, 255, 245, 131, 215, 298], 656), widths=(1, 1)
    )
    assert all(0 < derivative.measured <= derivative.sharper for derivative in certify(model, problem).derivatives)


def test_spatial_bounds_are_omitted_if_their_hypotheses_fail():
    modes = impl.hyperbolic_cross(2, 9)
    for model, reason in (
        (impl.LatticeFNO(modes, impl.Lattice([1, 13], 34), embedding="coordinates"), "jump"),
        (impl.LatticeFNO(modes, impl.Lattice([1, 721], 64), allow_aliasing=True), "alias"),
    ):
        certificate = certify(model)
        assert reason in certificate.withheld
        assert {derivative.variable for derivative in certificate.derivatives} == {"y"}
    with pytest.raises(ValueError, match="activation, which must be smooth"):
        certify(impl.LatticeFNO(modes, impl.Grid([7, 7]), activation="relu"))
