"""Runs `torch.compile` and records what it does, since torch falls back to eager mode silently."""

from collections.abc import Callable
from math import inf
from typing import Any

import torch
from torch import Tensor

from ...core.errors import NotRunError


class CompiledFunction:
    """A function or a module under `torch.compile`.

    Parameters:
        function: what is compiled.
        generates_code: whether Inductor compiles each captured graph. Otherwise the graph runs the eager kernels.
        max_graph_count: a call raises if it captures more graphs.

    Attributes:
        run: the compiled function.
        graph_count: the number of captured graphs.
        graph_call_count: the number of executions of those graphs.
    """

    def __init__(self, function: Callable[..., Any], generates_code: bool, max_graph_count: float = inf) -> None:
        self.graph_count = 0
        self.graph_call_count = 0

        def compile_graph(graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., Any]:
            self.graph_count += 1
            if self.graph_count > max_graph_count:
                raise NotRunError  # torch wraps it in an exception of its own.
            execute = torch._dynamo.lookup_backend("inductor")(graph, examples) if generates_code else graph.forward

            def run_graph(*inputs: Any) -> Any:
                self.graph_call_count += 1
                return execute(*inputs)

            return run_graph

        torch.compiler.reset()  # After eight compilations of one function, torch would run it eagerly.
        self.run = torch.compile(function, backend=compile_graph, dynamic=False)
