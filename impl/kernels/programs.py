"""Sequences of calls of the kernels in `compiled`, whose sizes are computed once for each shape.

A tensor and a validation for each intermediate result would take as long as the kernels do on a small field.
"""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor

from .buffers import allocate_buffer
from .compiled.launches import Launch, Shape
from .compiled.scratch import reserve_scratch, round_to_pages

UNUSED = "unused"
"""The name of an array that the kernel does not access."""

_WORKSPACE_NAMES = ("first workspace", "second workspace")
_MAX_PERSISTENT_WORKSPACE_SIZE = 2**17
_VALUE_BYTES = 4


class ProgramBuilder:
    """Collects a sequence of launches on named, contiguous float32 arrays."""

    def __init__(self) -> None:
        self.launches: list[tuple[Launch, tuple[str, ...]]] = []
        self.workspace_sizes = dict.fromkeys(_WORKSPACE_NAMES, 0)

    def add_launch(self, launch: Launch, output: str | None, *sources: str) -> str:
        """Append `launch` with these arrays, and return the name of its output.

        If `output` is None, it is the one of two workspaces that is not among `sources`.
        """
        if output is None:
            output = next(name for name in _WORKSPACE_NAMES if name not in sources)
            self.workspace_sizes[output] = max(self.workspace_sizes[output], launch.output_size)
        self.launches.append((launch, (output, *sources)))
        return output


class Program:
    """The launches of `builder`. An array that is no input, output or workspace is a table.

    Parameters:
        builder: has the launches.
        input_shapes: the shape of each input of `run`.
        output_shapes: the shape of each of its outputs.
        pooled_names: the outputs that come from the buffer pool. An idle buffer serves only arrays of its own size.
    """

    def __init__(
        self,
        builder: ProgramBuilder,
        input_shapes: Mapping[str, Shape],
        output_shapes: Mapping[str, Shape],
        pooled_names: Collection[str] = (),
    ) -> None:
        from fnocheck.impl.kernels.compiled.launcher import Launcher

        self._input_shapes = input_shapes
        self._output_shapes = output_shapes
        self._pooled_names = pooled_names
        self._scratch_size = round_to_pages(max(launch.scratch_size for launch, _ in builder.launches))
        aliases = _find_workspace_aliases(builder)
        sizes = [0 if name in aliases else round_to_pages(size) for name, size in builder.workspace_sizes.items()]
        self._second_workspace_offset = sizes[0] * _VALUE_BYTES
        self._workspace_size = sum(sizes)
        names = [UNUSED, *_WORKSPACE_NAMES, *input_shapes, *output_shapes]
        self._table_names = sorted({name for _, arrays in builder.launches for name in arrays} - set(names))
        slots = {name: slot for slot, name in enumerate(names + self._table_names)}
        slots |= {name: slots[alias] for name, alias in aliases.items()}
        self._launcher = Launcher([(launch, [slots[name] for name in arrays]) for launch, arrays in builder.launches])

    def run(self, inputs: Mapping[str, Any], tables: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return the outputs. Both arguments may have additional entries. `tables` are not validated."""
        arrays = [_validate_array(name, inputs[name], shape) for name, shape in self._input_shapes.items()]
        like = arrays[0]
        outputs = {
            name: allocate_buffer(shape, like) if name in self._pooled_names else like.new_empty(shape)
            for name, shape in self._output_shapes.items()
        }
        arrays += outputs.values()
        arrays += map(tables.__getitem__, self._table_names)
        thread_count = torch.get_num_threads()
        scratch_size = thread_count * self._scratch_size
        if self._workspace_size <= _MAX_PERSISTENT_WORKSPACE_SIZE:
            scratch = reserve_scratch((scratch_size + self._workspace_size) * _VALUE_BYTES)
            workspace = scratch + scratch_size * _VALUE_BYTES
        else:
            scratch = reserve_scratch(scratch_size * _VALUE_BYTES)
            workspace_tensor = like.new_empty(self._workspace_size)
            workspace = workspace_tensor.data_ptr()
        addresses = [0, workspace, workspace + self._second_workspace_offset, *map(Tensor.data_ptr, arrays)]
        self._launcher(thread_count, scratch, self._scratch_size, addresses)
        return outputs


def _find_workspace_aliases(builder: ProgramBuilder) -> dict[str, str]:
    """Map a workspace to the output of the last launch if that can hold it, does not read it, and is about as large."""
    launch, (output, *sources) = builder.launches[-1]
    for name, size in builder.workspace_sizes.items():
        if name not in sources and launch.output_size / 2 < size <= launch.output_size:
            return {name: output}
    return {}


def _validate_array(name: str, tensor: Tensor, shape: Shape) -> Tensor:
    """Return `tensor` in contiguous memory. Raise ValueError unless it is float32 on the CPU, with this `shape`."""
    if tensor.shape != shape or tensor.dtype is not torch.float32 or not tensor.is_cpu:
        raise ValueError(
            f"{name} must be a torch.FloatTensor of shape {shape}, got {tensor.type()} of shape {tuple(tensor.shape)}"
        )
    return tensor.contiguous()
