"""The shortcuts of a probe change neither its measurements nor the faults that the claims detect."""

from dataclasses import replace

import numpy as np
import pytest

from fnocheck import CLAIMS, BuiltIn, TorchLayers, run_claim
from fnocheck.properties import fourier
from fnocheck.properties.noise import NoiseGenerator
from fnocheck.properties.spectral.cases import LayerCase
from fnocheck.properties.spectral.grid_probe import GridProbe

CASE = LayerCase((3, 3), (4, 5), False, 2, 3)


class SeparateCalls(BuiltIn):
    can_merge_calls = False


def create_faulty_subject(modify_output):
    class FaultySubject(BuiltIn):
        def forward(self, module, x, out_shape):
            return modify_output(super().forward(module, x, out_shape), x)

    return FaultySubject()


def run_one_case(name, subject):
    return run_claim(replace(CLAIMS[f"spectral.{name}"], pinned=(CASE,), strategy=None, simpler=None), subject)


@pytest.mark.parametrize("shape", [(2, 1), (2, 32), (2, 33), (3, 4, 5, 6), (2, 32, 32), (3, 32, 32)])
def test_transforms_match_numpy_on_both_sides_of_the_matrix_thresholds(shape):
    field = np.random.default_rng(0).standard_normal((*shape, 2)) @ [1, 1j]
    spectrum = np.fft.fftn(field, axes=range(1, len(shape)), norm="forward")
    np.testing.assert_allclose(fourier.compute_coefficients(field), spectrum, rtol=0, atol=2e-15)
    np.testing.assert_allclose(fourier.compute_values(spectrum, complex_data=True), field, rtol=0, atol=4e-15)


@pytest.mark.parametrize("shapes", [[(1, 3), (2, 4, 5), (1, 513), (1, 3)], [(2, 256)] * 10])
def test_cached_noise_equals_uncached_noise(shapes):
    for _ in range(2):
        cached_generator = NoiseGenerator(5)
        uncached_generator = NoiseGenerator(5)
        uncached_generator.random.standard_normal(0)
        for shape in shapes:
            field = cached_generator.sample_field(shape, complex_data=True)
            np.testing.assert_array_equal(field, uncached_generator.sample_field(shape, complex_data=True))
            field[...] = 0  # must not modify the cache
        assert cached_generator.random.uniform() == uncached_generator.random.uniform()


def test_merged_calls_measure_the_multiplier_of_separate_calls():
    merged_probe = GridProbe(BuiltIn(), CASE)
    separate_probe = GridProbe(SeparateCalls(), CASE)
    assert merged_probe.merged_batch_size > separate_probe.merged_batch_size == 1
    np.testing.assert_allclose(merged_probe.measure_multiplier(), separate_probe.measure_multiplier(), atol=1e-14)


def test_third_party_layers_get_separate_calls():
    class ThirdPartySubject(TorchLayers):
        def module(self, *arguments):
            return BuiltIn().module(*arguments)

    assert GridProbe(ThirdPartySubject(), CASE).merged_batch_size == 1


@pytest.mark.parametrize("name", ["linearity", "diagonal", "equivariance", "batch", "input_gradient"])
@pytest.mark.parametrize("is_single_sample", [False, True])
def test_fault_at_some_batch_sizes_is_detected(name, is_single_sample):
    subject = create_faulty_subject(lambda output, x: output * (1.01 if (len(x) == 1) == is_single_sample else 1))
    evidence = run_one_case(name, subject)
    assert evidence.status == "fail"
    if name != "input_gradient":
        assert evidence.runs[0].findings[0].cause == "batch"


@pytest.mark.parametrize("modify_output", [lambda output, x: output + 1e-6, lambda output, x: output / x.abs().max()])
def test_merged_calls_hide_neither_a_bias_nor_a_normalisation(modify_output):
    assert run_one_case("linearity", create_faulty_subject(modify_output)).status == "fail"
