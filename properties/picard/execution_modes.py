"""Cached tensors and training steps under torch's execution modes and hooks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from ..engine.claim import claim
from ..engine.measurements import Equality, Inequality, compare_output
from ..engine.rounding import get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import create_noise
from .cases import PAPER

ExecutionMode = Literal["eager", "inference", "fake", "forward", "func"]
Observer = Literal[
    "anomaly",
    "register_forward_hook",
    "register_forward_pre_hook",
    "register_full_backward_hook",
    "register_full_backward_pre_hook",
    "register_hook",
    "register_post_accumulate_grad_hook",
]


@dataclass(frozen=True)
class CacheCase:
    """A cached tensor is first requested in this `mode` of torch."""

    mode: ExecutionMode


@claim(
    id="picard.cached_tensors",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, beyond Remark F.3",
    statement="A cached table is an ordinary tensor and gives exact gradients in later calls, also if it was first "
    "requested in inference mode, with fake tensors, in forward mode, or under torch.func. The last two are "
    "recognised, so that operators without a derivative are not used in them.",
    hypotheses="The table is noise, in a new cache of the kind that holds the models' tables.",
    needs=("probe_tensor_cache",),
    pinned=tuple(map(CacheCase, get_args(ExecutionMode))),
    precision="any",
)
def check_cached_tensors(subject: BuiltInSubject, case: CacheCase) -> Iterator[Inequality | Equality]:
    table = create_noise((5,), 0)
    is_eager, evaluations, gradient = subject.probe_tensor_cache(table, case.mode)
    yield Equality("the mode is considered eager", is_eager, case.mode in ("eager", "inference", "fake"))
    yield Equality("the table is evaluated once, outside the mode", evaluations, [True])
    yield compare_output("the gradient", gradient, table, 0)


@dataclass(frozen=True)
class GraphStepCase:
    """A training step, with anomaly detection or with a hook that the torch method `observer` registers."""

    replayable: bool = True
    observer: Observer | None = None


@claim(
    id="picard.graph_steps",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, beyond Section 3.3",
    statement="A training step runs as a CUDA graph if and only if its loss is declared replayable and no hook or "
    "anomaly detection must observe it. The loss and the gradient are the same in both cases.",
    hypotheses="A stub that calls the step directly replaces the graph, so capture and replay are not checked.",
    needs=("probe_graph_step",),
    pinned=(GraphStepCase(), GraphStepCase(False), *(GraphStepCase(True, observer) for observer in get_args(Observer))),
    precision="any",
)
def check_graph_steps(subject: BuiltInSubject, case: GraphStepCase) -> Iterator[Inequality | Equality]:
    targets = create_noise((5, 3), 0)
    is_graph, loss_sum, gradient = subject.probe_graph_step(targets, case.replayable, case.observer)
    tolerance = 2 * get_unit_roundoff(subject) * (targets.size + 8)
    yield Equality("the step runs as a graph", is_graph, case.replayable and case.observer is None)
    yield Inequality("the loss", abs(loss_sum / np.square(targets).sum() - 1), tolerance)
    yield compare_output("the gradient", gradient, -2 * targets.mean(axis=0), tolerance)
