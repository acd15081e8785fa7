"""Interprets a data file for a trained lattice FNO, whose points and channels resolve what the shapes leave open."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fnocheck.impl.data.axes import name_spatial_axes
from fnocheck.impl.data.files import DataFile, open_data_file
from fnocheck.impl.data.keys import Keys, Selection, choose_input_keys, choose_pair_keys, find_pair_keys
from fnocheck.impl.data.pairs import FilePairs, create_input_pairs, create_pairs

from ..lattice.metadata import LatticeMetadata
from .predictor import complete_selection

_MAX_ASPECT_RATIO_CHANGE = 1.25

type _Axes = Sequence[str] | None
type _PairFactory = Callable[[_Axes], FilePairs]


@dataclass(frozen=True)
class ModelFileReader:
    """Opens files for one model.

    Attributes:
        metadata: the description of its training run.
        grid_shape: the shape of its training points.
        channel_count: the number of its input channels.
    """

    metadata: LatticeMetadata
    grid_shape: tuple[int, ...]
    channel_count: int

    def open_pairs(self, path: Path, selection: Selection) -> FilePairs:
        """Open the inputs and the targets at `path`."""
        file = open_data_file(path)
        completed_selection = complete_selection(file, selection, self.metadata.request.selection)
        keys = self._find_pair_keys(file, completed_selection) or choose_pair_keys(file, completed_selection)
        return self._choose_pairs([lambda axes: create_pairs(file, *keys, axes, False, self.grid_shape)], selection)

    def open_inputs(self, path: Path, selection: Selection) -> FilePairs:
        """Open the inputs at `path`. Its targets, if they match the inputs, only help to determine the axes."""
        file = open_data_file(path)
        completed_selection = complete_selection(file, selection, self.metadata.request.selection)
        pair_keys = self._find_pair_keys(file, completed_selection)
        input_keys = self._choose_input_keys(file, completed_selection, pair_keys[0] if pair_keys else None)
        factories: list[_PairFactory] = [lambda axes: create_input_pairs(file, input_keys, axes, self.grid_shape)]
        if pair_keys:
            factories.insert(0, lambda axes: create_pairs(file, *pair_keys, axes, False, self.grid_shape))
        return self._choose_pairs(factories, selection)

    def _find_pair_keys(self, file: DataFile, selection: Selection) -> tuple[Keys, Keys] | None:
        """Return the result of `find_pair_keys`, but the keys of training for a time step whose arrays `file` has."""
        keys = (self.metadata.input_keys, self.metadata.target_keys)
        has_options = selection.input_key or selection.target_key
        if self.metadata.is_time_step and not has_options and file.arrays.keys() >= set(keys[0]):
            return keys
        return find_pair_keys(file, selection)

    def _choose_input_keys(self, file: DataFile, selection: Selection, paired_keys: Keys | None) -> list[str]:
        """Return the keys of the inputs. The order of training is kept, since a time step reorders its channels."""
        training_keys = self.metadata.input_keys
        field_keys = {key for key, array in file.arrays.items() if len(array.shape) > 1}
        if not paired_keys and not selection.input_key and training_keys and field_keys >= set(training_keys):
            return training_keys
        names = [file.get_array(key).name for key in paired_keys or choose_input_keys(file, selection)]
        return training_keys if sorted(names) == sorted(training_keys) else names

    def _choose_pairs(self, factories: Sequence[_PairFactory], selection: Selection) -> FilePairs:
        """Return the first interpretation that has the model's channels and the aspect ratio of its grid.

        If there is none, return the first with the axes of --axes, of training or of the shapes, or raise its error.
        """
        default_axes = [selection.axes] if selection.axes else [self.metadata.request.selection.axes, None]
        candidate_axes = dict.fromkeys([*default_axes, *([] if selection.axes else self._iterate_usual_axes())])
        fallbacks = []
        errors = []
        for create in factories:
            for axes in candidate_axes:
                try:
                    pairs = create(axes)
                except ValueError as error:
                    errors.append(error)
                    continue
                if self._is_compatible(pairs) and self._has_training_aspect_ratio(pairs):
                    return pairs
                if axes in default_axes:
                    fallbacks.append(pairs)
        if not fallbacks:
            raise errors[0]
        return next(filter(self._is_compatible, fallbacks), fallbacks[0])

    def _iterate_usual_axes(self) -> Iterator[tuple[str, ...]]:
        """Yield the layouts with the sample axis first. An array may lack their time axis or their channel axis."""
        spatial_axes = name_spatial_axes(len(self.grid_shape))
        for leading_axes in [("sample",), *([("sample", "time")] if self.metadata.is_time_step else [])]:
            yield (*leading_axes, "channel", *spatial_axes)
            yield (*leading_axes, *spatial_axes, "channel")

    def _is_compatible(self, pairs: FilePairs) -> bool:
        return len(pairs.grid_shape) == len(self.grid_shape) and pairs.input_channel_count == self.channel_count

    def _has_training_aspect_ratio(self, pairs: FilePairs) -> bool:
        ratios = [size / training_size for size, training_size in zip(pairs.grid_shape, self.grid_shape, strict=True)]
        return max(ratios) <= _MAX_ASPECT_RATIO_CHANGE * min(ratios)
