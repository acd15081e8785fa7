"""Each pinned case of a claim on the complete lattice FNO fails if the kernels are zero, even in float32."""

import pytest

from fnocheck.properties import CLAIMS, BuiltIn

NETWORK_CLAIMS = (
    "agreement",
    "gradient",
    "hessian",
    "input_scale",
    "large_gradient",
    "large_sizes",
    "merged_layer",
    "point_set_cache",
    "relative_error",
    "training_loss",
)


class SubjectWithoutKernels(BuiltIn):
    def _build_fno(self, a, points, modes, weights, *arguments, **options):
        weights = {name: weight * (name[0] != "K") for name, weight in weights.items()}
        return super()._build_fno(a, points, modes, weights, *arguments, **options)


@pytest.mark.parametrize("name", NETWORK_CLAIMS)
def test_each_pinned_case_fails_without_kernels(name):
    claim = CLAIMS[f"lattice.{name}"]
    subject = SubjectWithoutKernels("float32")
    passing_indices = [
        index
        for index, case in enumerate(claim.pinned)
        if all(measurement.holds for measurement in claim.check(subject, case))
    ]
    assert passing_indices == []
