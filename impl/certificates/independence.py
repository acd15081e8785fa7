"""Detects held-out data that are not independent draws, or that were used to choose the model."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

FALSE_ALARM_PROBABILITY = 1e-6
"""The probability with which a statistical test rejects independent samples."""

_MIN_LATTICE_SIZE = 16
_MAX_FEATURE_COUNT = 64
_CHUNK_VALUE_COUNT = 2**22


def find_dependence(
    inputs: NDArray[Any], used_inputs: Sequence[NDArray[Any]] = (), targets: NDArray[Any] | None = None
) -> str | None:
    """Return why `inputs`, (samples, ...), cannot certify a model that was chosen with `used_inputs`, or None.

    `targets` are the true outputs for `inputs`, with or without a time axis after the first. None does not prove
    independence, which no test can.
    """
    indices_by_digest: dict[bytes, int] = {}
    for index, digest in enumerate(_compute_digests(inputs)):
        if (first_index := indices_by_digest.setdefault(digest, index)) != index:
            return f"samples {first_index} and {index} have the same input"
    used_digests = {digest for array in used_inputs for digest in _compute_digests(array)}
    if shared_indices := [index for digest, index in indices_by_digest.items() if digest in used_digests]:
        return f"sample {shared_indices[0]} is also in the data that trained or chose the model"
    for index, target in enumerate([] if targets is None else targets):
        is_trajectory = target.shape[1:] == inputs.shape[1:] and target.ndim > 0
        digests = _compute_digests(target if is_trajectory else np.expand_dims(target, 0))
        if any(indices_by_digest.get(digest, index) != index or digest in used_digests for digest in digests):
            return f"a target of sample {index} is the input of another sample, as in windows of one trajectory"
    if _is_equispaced(inputs):
        return "a coordinate or Fourier coefficient of the inputs is equispaced, as for the points of a lattice"
    return find_serial_dependence(inputs)


def find_serial_dependence(inputs: NDArray[Any]) -> str | None:
    """Return a reason if consecutive samples are closer than others, by an exact sign test on disjoint triples."""
    triple_count = len(inputs) // 3
    closer_count = 0
    for index in range(triple_count):
        first, second, distant = (inputs[row] + 0j for row in (2 * index, 2 * index + 1, 2 * triple_count + index))
        closer_count += int(np.linalg.norm(first - second) < np.linalg.norm(first - distant))
    if closer_count and scipy.special.bdtrc(closer_count - 1, triple_count, 0.5) <= FALSE_ALARM_PROBABILITY:
        return "consecutive samples are closer to each other than to the rest, as are windows of one trajectory"
    return None


def find_loss_ordering(losses: NDArray[np.float64], calibration_count: int) -> str | None:
    """Return a reason if the first `calibration_count` of `losses`, (samples,), tend to exceed the others.

    The others would then understate the risk. The test is Hoeffding's inequality for the Mann-Whitney statistic.
    """
    other_losses = np.sort(losses[calibration_count:])
    if not calibration_count or not len(other_losses):
        return None
    ranks = [np.searchsorted(other_losses, losses[:calibration_count], side) for side in ("left", "right")]
    excess = max(0.0, float(np.mean(ranks)) / len(other_losses) - 0.5)
    if np.exp(-2 * min(calibration_count, len(other_losses)) * excess**2) > FALSE_ALARM_PROBABILITY:
        return None
    return f"the first {calibration_count} losses are larger than the others, as if sorted; shuffle the samples"


def _compute_digests(samples: NDArray[Any]) -> list[bytes]:
    """Return a hash of each sample's 24 leading bits, so that a float32 copy has the hash of its original."""
    digests = []
    for sample in samples:
        mantissas, exponents = np.frexp(np.asarray(sample, dtype=complex).ravel().view(float) + 0.0)
        rounded = np.ldexp(mantissas.astype(np.float32).astype(float), exponents)
        digests.append(hashlib.sha256(rounded.tobytes()).digest())
    return digests


def _is_equispaced(inputs: NDArray[Any]) -> bool:
    """Return whether the sorted values of a leading entry, or of a dominant Fourier coefficient, have equal gaps."""
    if len(inputs) < _MIN_LATTICE_SIZE:
        return False
    fields = inputs.reshape(len(inputs), *(inputs.shape[1:] or (1,)))

    def compute_spectra(chunk: NDArray[Any]) -> NDArray[Any]:
        return np.fft.fftn(chunk, axes=range(1, chunk.ndim)).reshape(len(chunk), -1)

    dominant_modes = compute_spectra(fields[:_MIN_LATTICE_SIZE]).std(axis=0).argsort()[-_MAX_FEATURE_COUNT:]
    chunks = np.array_split(fields, min(len(fields), 1 + fields.size // _CHUNK_VALUE_COUNT))
    coefficients = np.concatenate([compute_spectra(chunk)[:, dominant_modes] for chunk in chunks])
    features = np.hstack([fields.reshape(len(fields), -1)[:, :_MAX_FEATURE_COUNT], coefficients])
    gaps = np.diff(np.sort(np.hstack([features.real, features.imag]), axis=0), axis=0)
    return bool((gaps.min(axis=0) > 0.8 * gaps.max(axis=0)).any())
