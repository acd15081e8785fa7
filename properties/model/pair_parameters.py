"""Finds the parameters of two models that correspond, by their values, so that names and arrangements may differ."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fnocheck.core.arrays import Array

MIN_PART_SIZE = 8
"""A smaller array could occur in a larger one by chance, so it corresponds only to an array of its own size."""


@dataclass(frozen=True, eq=False)
class Selection:
    """Some real numbers of the parameter `name`: `indices` into `list_numbers`, or all of them if that is None."""

    name: str
    indices: Array | None = None

    def select(self, arrays: Mapping[str, Array]) -> Array:
        """Return the selected numbers of the parameter or gradient in `arrays`."""
        numbers = list_numbers(arrays[self.name])
        return numbers if self.indices is None else numbers[self.indices]

    def add_step(self, parameters: Mapping[str, Array], step: Array) -> dict[str, Array]:
        """Return the parameter by name, with `step` added to the selected numbers."""
        parameter = parameters[self.name]
        numbers = list_numbers(parameter).copy()
        numbers[slice(None) if self.indices is None else self.indices] += step
        return {self.name: numbers.view(parameter.dtype).reshape(parameter.shape)}

    def format_selector(self) -> str:
        """Return code for the gradient's numbers, in the `result` of `ComparedModel.format_script_function`."""
        return f"list_numbers(result[1][{self.name!r}])"


@dataclass(frozen=True)
class ParameterMatch:
    """Numbers that have the same values, in the same order, in the reference and in the candidate."""

    reference: Selection
    candidate: Selection

    def describe(self) -> str:
        is_renamed = self.reference.name != self.candidate.name
        return repr(self.reference.name) + (f" (in the candidate {self.candidate.name!r})" if is_renamed else "")


def list_numbers(array: Array) -> Array:
    """Return the real numbers of `array` as a vector. Real and imaginary parts alternate."""
    return np.stack([array.real, array.imag], -1).ravel() if np.iscomplexobj(array) else array.ravel()


def match_parameters(reference: Mapping[str, Array], candidate: Mapping[str, Array]) -> list[ParameterMatch]:
    """Return the matches of two sets of parameters, in the order of `reference`.

    Parameters with equal names and values match. Otherwise two parameters match if one has all values of the other,
    which admits renaming, transposition, stacking and separate real and imaginary parts. Repeated values are left out,
    since their order is ambiguous.
    """
    reference_numbers = {name: list_numbers(array).astype(np.float32) for name, array in reference.items()}
    candidate_numbers = {name: list_numbers(array).astype(np.float32) for name, array in candidate.items()}
    equal_names = {
        name
        for name, numbers in reference_numbers.items()
        if name in candidate and np.array_equal(numbers, candidate_numbers[name])
    }
    matches = [ParameterMatch(Selection(name), Selection(name)) for name in equal_names]
    reference_sets = _index_values(reference_numbers, equal_names)
    candidate_sets = _index_values(candidate_numbers, equal_names)
    for reference_set in reference_sets:
        for candidate_set in candidate_sets:
            if reference_set.contains(candidate_set) or candidate_set.contains(reference_set):
                matches += _match_unique_values(reference_set, candidate_set)
    names = list(reference)
    return sorted(matches, key=lambda match: names.index(match.reference.name))


def list_unmatched_parameters(parameters: Mapping[str, Array], selections: Sequence[Selection]) -> list[str]:
    """Return the names of the `parameters` of which `selections` have at most half of the numbers."""
    counts: Counter[str] = Counter()
    for selection in selections:
        counts[selection.name] += selection.select(parameters).size
    return [name for name, array in parameters.items() if 0 < list_numbers(array).size >= 2 * counts[name]]


@dataclass(frozen=True, eq=False)
class _ValueSet:
    """The sorted distinct `values` of a parameter with `size` numbers, their first `indices` and their `counts`."""

    name: str
    size: int
    values: Array
    indices: Array
    counts: Array

    def contains(self, other: "_ValueSet") -> bool:
        if self.size != other.size and (self.size < other.size or other.values.size < MIN_PART_SIZE):
            return False
        return all(  # A few values reject most pairs.
            np.array_equal(self.values.take(self.values.searchsorted(values), mode="clip"), values)
            for values in (other.values[:MIN_PART_SIZE], other.values)
        )


def _index_values(numbers_by_name: Mapping[str, Array], excluded_names: set[str]) -> list[_ValueSet]:
    """Leave out `excluded_names`, and the parameters that are copies of each other."""
    value_sets = [
        _ValueSet(name, numbers.size, *np.unique(numbers, return_index=True, return_counts=True))
        for name, numbers in numbers_by_name.items()
        if name not in excluded_names and numbers.size
    ]
    copy_counts = Counter(value_set.values.tobytes() for value_set in value_sets)
    return [value_set for value_set in value_sets if copy_counts[value_set.values.tobytes()] == 1]


def _match_unique_values(reference: _ValueSet, candidate: _ValueSet) -> list[ParameterMatch]:
    _, reference_positions, candidate_positions = np.intersect1d(
        reference.values, candidate.values, assume_unique=True, return_indices=True
    )
    is_unique = (reference.counts[reference_positions] == 1) & (candidate.counts[candidate_positions] == 1)
    if not is_unique.any():
        return []
    return [
        ParameterMatch(
            Selection(reference.name, reference.indices[reference_positions[is_unique]]),
            Selection(candidate.name, candidate.indices[candidate_positions[is_unique]]),
        )
    ]
