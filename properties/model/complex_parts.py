"""Finds the complex fields of which an operator drops the real or the imaginary part."""

import numpy as np

from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError
from fnocheck.core.graph import Graph, NodeKind

from .operator_cases import describe_context
from .operator_probe import OperatorProbe
from .operator_scripts import create_script

_SELECTING_KINDS = frozenset({NodeKind.SLICE, NodeKind.COMPLEX, NodeKind.COPY, NodeKind.RESHAPE})


def reject_discarded_part(probe: OperatorProbe) -> None:
    """Fail if the model has a complex input, and an operator drops the real or the imaginary part of a field."""
    trace = probe.trace
    graph = trace.graph
    executor = graph.executor
    operator = probe.operator
    if not graph.nodes[graph.inputs[trace.subject.layout.field_index]].is_complex:
        return
    field = _find_complex_origin(graph, operator.source)
    if field == operator.source:
        if probe.sink.node.is_complex or not executor.get_value(field).imag.any():
            return
        message = "it maps a complex field to a real one, so that each mode k leaks into the mode -k"
        edits, assertion = {}, "np.iscomplexobj(output), 'the output of the operator is real'"
    else:
        sources = [other.source for other in trace.operators.values()]
        parts = [executor.get_value(source) for source in sources if _find_complex_origin(graph, source) == field]
        if field is None or parts[0].size == 2 * graph.nodes[field].size:  # both parts, as channels
            return
        if not all(np.array_equal(part, parts[0]) for part in parts) or field in trace.analysis.transforms:
            return
        message = "it reads only the real or only the imaginary part of a complex field, and no operator the other"
        edits, assertion = {field: "lambda x: x.real + 0j"}, "output.any() and not np.array_equal(output, original)"
    script = None
    if executor.format_script():
        body = f"""
            original = {executor.format_evaluation({}, operator.sink)}
            output = {executor.format_evaluation(edits, operator.sink)}
            assert {assertion}
            """
        script = create_script(trace, body)
    raise ViolationError(f"{describe_context(probe)}: {message}", Cause.WEIGHTS, script)


def _find_complex_origin(graph: Graph, index: int) -> int | None:
    """Return the node `index` if it is complex, or else the complex node of which it only selects a part."""
    while not (node := graph.nodes[index]).is_complex:
        if node.kind not in _SELECTING_KINDS or len(node.operands) != 1:
            return None
        (index,) = node.operands
    return index
