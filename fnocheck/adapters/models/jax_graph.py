"""Presents a traced JAX function as the framework-neutral graph of a forward pass."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import jax
import numpy as np

from ...core.arrays import Array, Shape
from ...core.graph import AxisMap, Graph, ModuleCall, Node, NodeKind
from .jax_primitives import get_dtype
from .jax_program import INLINED_CALLS, Program, Step
from .jax_scripts import GRAPH_FUNCTIONS

_NAMES_BY_KIND = {
    NodeKind.FFT: "fft",
    NodeKind.MATMUL: "dot_general",
    NodeKind.RESHAPE: "reshape squeeze",
    NodeKind.COPY: "broadcast_in_dim transpose convert_element_type copy neg conj stop_gradient name",
    NodeKind.REORDER: "rev",
    NodeKind.COMPLEX: "real imag complex",
    NodeKind.SLICE: "slice dynamic_slice split unstack",
    NodeKind.GATHER: "gather",
    NodeKind.PAD: "pad",
    NodeKind.CONCATENATE: "concatenate stack tile",
    NodeKind.SCATTER: "scatter scatter-add dynamic_update_slice",
    NodeKind.ADD: "add add_any sub",
    NodeKind.MULTIPLY: "mul select_n scatter-mul",
    NodeKind.DIVIDE: "div",
    NodeKind.SUM: "reduce_sum",
    NodeKind.CONVOLUTION: "conv_general_dilated reduce_window reduce_window_sum reduce_window_max reduce_window_min",
    NodeKind.ELEMENTWISE: "abs sign floor ceil round sqrt rsqrt cbrt square pow integer_pow exp exp2 expm1 log log1p "
    "sin cos tan sinh cosh tanh asinh atan atan2 logistic erf erfc max min clamp rem eq ne lt le gt ge and or not "
    "is_finite one_minus_square",
    NodeKind.STATISTIC: "reduce_max reduce_min reduce_prod reduce_and reduce_or",
}
_KINDS = {name: kind for kind, names in _NAMES_BY_KIND.items() for name in names.split()}


def build_graph(
    program: Program,
    inputs: Sequence[Array],
    parameter_names: Mapping[int, str],
    list_calls: Callable[[str], Sequence[tuple[str, str]]],
    script_preamble: str = "",
) -> Graph:
    """Run `program` on `inputs`, and return its graph.

    Parameters:
        program: the traced model.
        inputs: the arrays of the input.
        parameter_names: the names of the constants of `program` that are parameters, by index.
        list_calls: maps a step's scope to the module calls around it, outermost first, each as (identifier, path).
        script_preamble: the formatted `jax_scripts.PREAMBLE`.
    """
    indices = range(len(program.variables))
    values = program.run(dict(zip(program.inputs, inputs, strict=True)), indices)
    nodes = []
    members_by_call: dict[tuple[str, str], list[int]] = {}
    for index, variable in enumerate(program.variables):
        fields: dict[str, Any] = {"kind": NodeKind.CONSTANT, "name": "constant"}
        if step := program.steps.get(index):
            calls = list_calls(step.scope)
            fields = _describe_step(program, step, index) | {"module": calls[-1][1] if calls else ""}
            for call in reversed(calls):
                members_by_call.setdefault(call, []).append(index)
        elif index in parameter_names:
            fields = {"kind": NodeKind.PARAMETER, "name": parameter_names[index]}
        elif index in program.inputs:
            fields = {"kind": NodeKind.INPUT, "name": "input"}
        nodes.append(Node(index, shape=getattr(variable.aval, "shape", ()), dtype=str(get_dtype(variable)), **fields))
    graph = Graph(nodes, program.inputs, program.outputs, JaxExecutor(program, values, script_preamble))
    calls_in_order = sorted(members_by_call.items(), key=lambda item: (item[1][-1], len(item[1])))
    module_calls = [_describe_call(graph, path, set(members)) for (_, path), members in calls_in_order]
    return Graph(nodes, program.inputs, program.outputs, graph.executor, module_calls)


@dataclass(frozen=True)
class JaxExecutor:
    """The `Executor` of a JAX graph. Its Protocol documents the methods."""

    program: Program
    values: Sequence[Any]
    script_preamble: str

    def get_value(self, index: int) -> Array:
        value = self.values[index]
        return value if isinstance(value, np.ndarray) else np.zeros(getattr(value, "shape", ()), int)  # a random key

    def evaluate(self, overrides: Mapping[int, Array], steps: Sequence[int], targets: Sequence[int]) -> list[Array]:
        return self.program.run(self._collect_known_values(overrides, steps, targets), targets)

    def pull_back(
        self, overrides: Mapping[int, Array], steps: Sequence[int], target: int, cotangent: Array
    ) -> list[Array]:
        known = self._collect_known_values(overrides, steps, [target])
        return self._differentiate(known, list(overrides), target, cotangent, uses_custom_rules=False)

    def run_backward(self, source: int, target: int, cotangent: Array) -> Array | None:
        program = self.program
        target = self._find_custom_result(target)
        for index, step in program.custom_steps.items():
            inner_steps = program.list_steps(step.operands, [index], program.steps)
            inner_indices = {result for inner in inner_steps for result in inner.results} - set(step.results)
            if inner_indices & {source, target}:  # A custom derivative has no gradients between its two ends.
                return None
        known = {index: self.values[index] for index in program.inputs} | {source: self.values[source]}
        return self._differentiate(known, [source], target, cotangent, uses_custom_rules=True)[0]

    def format_script(self) -> str:
        return f"{self.script_preamble}\nINLINED_CALLS = {INLINED_CALLS}\n\n{GRAPH_FUNCTIONS}"

    def format_evaluation(self, edits: Mapping[int, str], target: int) -> str:
        items = ", ".join(f"{self._script_keys.get(index)!r}: {code}" for index, code in edits.items())
        return f"evaluate({self._input_shapes}, {{{items}}}, {self._script_keys.get(target)!r})"

    def format_backward(self, source: int, target: int, cotangent: str) -> str:
        source_key, target_key = self._script_keys[source], self._script_keys[self._find_custom_result(target)]
        return f"run_backward({self._input_shapes}, {source_key!r}, {target_key!r}, {cotangent})"

    def _find_custom_result(self, index: int) -> int:
        """Return the result of the call with a custom derivative that returns the array `index`, or else `index`."""
        for result in self.program.custom_steps:
            if self.program.steps[result].operands == (index,):
                index = result
        return index

    @property
    def _input_shapes(self) -> list[Shape]:
        return [self.values[index].shape for index in self.program.inputs]

    @cached_property
    def _script_keys(self) -> dict[int, str]:
        """The name by which the script finds each array: its primitive, and its number among that one's results."""
        program = self.program
        numbers = {id(array): number for number, array in enumerate(program.held_arrays, 1)}
        keys = {index: f"constant {numbers.get(id(array))}" for index, array in program.constants.items()}
        names = dict.fromkeys(program.inputs, "input") | {index: step.name for index, step in program.steps.items()}
        counts: Counter[str] = Counter()
        for index, name in names.items():
            counts[name] += 1
            keys[index] = f"{name} {counts[name]}"
        return keys

    def _collect_known_values(
        self, overrides: Mapping[int, Array], steps: Sequence[int], targets: Sequence[int]
    ) -> dict[int, Any]:
        read = {operand for index in steps for operand in self.program.steps[index].operands}.union(targets)
        return {index: self.values[index] for index in read.difference(steps)} | dict(overrides)

    def _differentiate(
        self, known: Mapping[int, Any], sources: Sequence[int], target: int, cotangent: Array, uses_custom_rules: bool
    ) -> list[Array]:
        with jax.enable_x64(jax.config.jax_enable_x64 or self.values[target].real.dtype == np.float64):
            backward = self.program.create_backward(list(known), sources, [target], uses_custom_rules)
        return backward.run(dict(zip(backward.inputs, [*known.values(), cotangent], strict=True)), backward.outputs)


def _describe_call(graph: Graph, path: str, members: set[int]) -> ModuleCall:
    """A call receives the input-dependent arrays that it reads, and returns those that are read after it."""
    live_members = sorted(members & graph.input_dependent)
    operands = {operand for index in live_members for operand in graph.nodes[index].operands}
    outputs = [i for i in live_members if i in graph.outputs or not members.issuperset(graph.consumers[i])]
    return ModuleCall(path, tuple(sorted((operands - members) & graph.input_dependent)), tuple(outputs))


def _describe_step(program: Program, step: Step, index: int) -> dict[str, Any]:
    """Return the fields of the node `index` that depend on its equation."""
    if step.equation is None:
        return {"kind": NodeKind.COPY, "name": step.name, "operands": step.operands}
    name, parameters = step.equation.primitive.name, step.equation.params
    kind = _KINDS.get(name, NodeKind.OTHER)
    operands = step.operands
    if name == "dynamic_update_slice":  # A scatter has the written array last.
        operands = (operands[0], *operands[2:], operands[1])
    ranks = [len(getattr(program.variables[operand].aval, "shape", ())) for operand in operands]
    rank = len(getattr(program.variables[index].aval, "shape", ()))
    fields = {"kind": kind, "name": name, "operands": operands, "axis_maps": _map_axes(name, parameters, ranks, rank)}
    if name == "fft":
        fields["axes"] = tuple(range(rank - len(parameters["fft_lengths"]), rank))
    elif name == "pad":
        fields["offsets"] = {axis: int(widths[0]) for axis, widths in enumerate(parameters["padding_config"])}
    elif name == "slice":
        fields["offsets"] = {axis: -int(start) for axis, start in enumerate(parameters["start_indices"])}
        fields["steps"] = {axis: Fraction(int(stride)) for axis, stride in enumerate(parameters["strides"] or ())}
    elif name == "conv_general_dilated":
        _, kernel_order, result_order = parameters["dimension_numbers"]
        kernel_shape = program.variables[operands[1]].aval.shape
        axes = result_order[2:]
        strides = zip(axes, parameters["window_strides"], parameters["lhs_dilation"], strict=True)
        fields["axes"] = tuple(a for a, k in zip(axes, kernel_order[2:], strict=True) if kernel_shape[k] > 1)
        fields["steps"] = {axis: Fraction(int(stride), int(dilation)) for axis, stride, dilation in strides}
    elif kind is NodeKind.CONVOLUTION:
        fields["axes"] = tuple(axis for axis, size in enumerate(parameters["window_dimensions"]) if size > 1)
        fields["steps"] = {axis: Fraction(int(stride)) for axis, stride in enumerate(parameters["window_strides"])}
    return fields


def _map_axes(name: str, parameters: Mapping[str, Any], ranks: Sequence[int], rank: int) -> tuple[AxisMap, ...]:
    """Return the axis map of each operand, or () if they align from the right."""
    unmapped = [(None,) * operand_rank for operand_rank in ranks]

    def map_in_order(operand_rank: int, removed_axes: Sequence[int], result_axes: Sequence[int]) -> AxisMap:
        targets = iter(result_axes)
        return tuple(None if axis in removed_axes else next(targets) for axis in range(operand_rank))

    if name == "broadcast_in_dim":
        return (tuple(parameters["broadcast_dimensions"]),)
    if name == "transpose":
        return (tuple(np.argsort(parameters["permutation"]).tolist()),)
    if name == "stack":
        return (tuple(axis for axis in range(rank) if axis != parameters["axis"]),) * len(ranks)
    if name == "unstack" or (name.startswith(("reduce_", "arg")) and "axes" in parameters):
        return (map_in_order(ranks[0], parameters.get("axes", [parameters.get("axis")]), range(rank)),)
    if name == "dot_general":
        contracted, batch = parameters["dimension_numbers"]
        free_axes = iter(range(len(batch[0]), rank))
        return tuple(
            tuple(
                None
                if axis in contracted[side]
                else batch[side].index(axis)
                if axis in batch[side]
                else next(free_axes)
                for axis in range(ranks[side])
            )
            for side in (0, 1)
        )
    if name == "conv_general_dilated":
        order, _, result_order = parameters["dimension_numbers"]
        return (
            tuple(None if axis == order[1] else result_order[order.index(axis)] for axis in range(rank)),
            unmapped[1],
        )
    if name == "gather" or name.startswith("scatter"):
        window_axes, collapsed_axes, _, batch_axes, _ = parameters["dimension_numbers"]
        window_rank, full_rank = (rank, ranks[0]) if name == "gather" else (ranks[2], rank)
        axis_map = list(map_in_order(full_rank, (*collapsed_axes, *batch_axes), window_axes))
        index_axes = [axis for axis in range(window_rank) if axis not in window_axes]
        if len(index_axes) == axis_map.count(None):  # one index axis for each indexed axis, as in np.ix_
            remaining_axes = iter(index_axes)
            axis_map = [next(remaining_axes) if axis is None else axis for axis in axis_map]
        if name == "gather":
            return (tuple(axis_map), unmapped[1])
        update_map = tuple(axis_map.index(axis) if axis in axis_map else None for axis in range(window_rank))
        return (tuple(range(rank)), unmapped[1], update_map)
    return ()
