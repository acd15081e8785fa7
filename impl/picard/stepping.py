"""The time steps of the solver on one grid: Krogstad's exponential Runge-Kutta rule, and exponential Adams steps."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Self

import torch
from torch import Tensor

from ..caching import cache_tensors
from ..kernels.compiled.rules import Rule, Stage, StageKind
from .basis import Basis, get_distinct_rates
from .duhamel import compute_phi_functions
from .full_basis import resize_spectrum
from .multistep import HISTORY_LENGTH, compute_adams_weights, get_difference_matrix, is_smooth
from .reactions import Entrywise, Reaction, Varying, bind_coordinates
from .spectral_operations import BoundRule, Weights, select_operations

StepRecord = tuple[Tensor, ...]
"""The state after a step, then the forcing at its start, the sum of the two at its middle, and that at its end."""

RECORD_LENGTH = 4

_FORCING_STAGE = Stage(StageKind.FORCING, (0,))
_OLDER_HISTORY = range(1, HISTORY_LENGTH)

# The inputs of each rule are the state and the history, except for the error, which has two forcings.
_FORCING_RULE = Rule(1, (_FORCING_STAGE,))
_CHECKED_FORCING_RULE = Rule(
    HISTORY_LENGTH, (_FORCING_STAGE, Stage(StageKind.NORMS, (HISTORY_LENGTH, *_OLDER_HISTORY)))
)
_ERROR_RULE = Rule(2, (Stage(StageKind.SUM, (0, 1)),))
_KROGSTAD_RULE = Rule(
    2,
    (
        Stage(StageKind.FORCING, (0, 1), step_fraction=0.5),
        Stage(StageKind.FORCING, (0, 1, 2), step_fraction=0.5),
        Stage(StageKind.FORCING, (0, 1, 3), step_fraction=1),
        Stage(StageKind.SUM, (0, 1, 2, 3, 4)),
    ),
)
_PREDICTED = HISTORY_LENGTH + 1
_ADAMS_RULE = Rule(
    _PREDICTED,
    (
        Stage(StageKind.FORCING, tuple(range(_PREDICTED)), step_fraction=1),
        Stage(StageKind.SUM, (0, _PREDICTED, *range(1, _PREDICTED))),
        Stage(StageKind.NORMS, (_PREDICTED, *_OLDER_HISTORY)),
    ),
)


class Stepper:
    """Takes steps of size `step` from `state`. States and forcings are (*batch, 1, *modes).

    A step modifies no earlier state or forcing, so a copy of the stepper can share them.

    Attributes:
        grid: the grid on which F is evaluated. It determines the number of modes.
        operations: the transforms and sums on that grid.
        index: the number of steps so far.
        state: the state after these steps.
        records: the first `record_length` entries of the record of each step so far. If that is 0, the list stays
            empty, and the steps are Adams steps while the forcing is smooth in time.
    """

    def __init__(self, basis: Basis, reaction: Reaction, step: float, state: Tensor, record_length: int) -> None:
        self.basis = basis
        self.reaction = reaction
        self.step = step
        self.grid = basis.grid
        self.operations = select_operations(basis, state, self.grid)
        self.index = 0
        self.state = state
        self.records: list[StepRecord] = []
        self._record_length = record_length
        self._history: list[Tensor] = []
        self._has_forcing = False
        self._is_smooth = False
        self._is_adams_step = False
        self._last_stage: Tensor | None = None
        self._bound_rules: dict[Rule, BoundRule] = {}

    @property
    def is_dense(self) -> bool:
        """Whether the state after every step is a result."""
        return self._record_length > 0

    def copy_to_grid(self, grid: tuple[int, ...]) -> Self:
        """Return a stepper on `grid`, on a torus, at the same step. Its steps do not change this stepper."""
        stepper = copy(self)
        stepper.records = self.records.copy()
        stepper._history = [resize_spectrum(forcing, grid) for forcing in self._history]
        stepper._bound_rules = self._bound_rules.copy() if grid == self.grid else {}
        if grid != self.grid:
            stepper.state = resize_spectrum(self.state, grid)
            stepper.grid = grid
            stepper.operations = select_operations(self.basis, self.state, grid)
        return stepper

    def get_forcing(self) -> Tensor:
        """Return the forcing at the current step, and compute it on first use."""
        if not self._has_forcing:
            self._last_stage = None
            del self._history[0 if self.is_dense else HISTORY_LENGTH - 1 :]
            if len(self._history) == HISTORY_LENGTH - 1:
                forcing, excesses = self._run_rule(_CHECKED_FORCING_RULE, (self.state, *self._history))
                self._is_smooth = is_smooth(excesses)
            else:
                (forcing,) = self._run_rule(_FORCING_RULE, (self.state,))
            self._history.insert(0, forcing)
            self._has_forcing = True
        return self._history[0]

    def get_state_forcing(self) -> Tensor:
        """Return the forcing of `state`. After an Adams step, `get_forcing` returns that of the predicted state."""
        return self._run_rule(_FORCING_RULE, (self.state,))[0] if self._is_adams_step else self.get_forcing()

    def advance_state(self, stop_index: int, evaluation_limit: float = math.inf) -> None:
        """Take steps until `index` is `stop_index`, or until F has been evaluated `evaluation_limit` times."""
        while self.index < stop_index and evaluation_limit > 0:
            self.get_forcing()
            if self._is_smooth != self._is_adams_step:
                self._bound_rules.clear()  # release the weights of the other rule
            self._is_adams_step = self._is_smooth
            if self._is_adams_step:
                self._take_adams_step()
                evaluation_limit -= 1
            else:
                self._take_krogstad_step()
                evaluation_limit -= 4
            self.index += 1

    def estimate_error(self) -> Tensor | None:
        """Return the last step's difference from its embedded rule of third order, or None after an Adams step.

        It is proportional to the jump of the forcing at the end of the step, and of the same order as the global error.
        Call it before `get_forcing`.
        """
        last_stage = self._last_stage
        return None if last_stage is None else self._run_rule(_ERROR_RULE, (last_stage, self.get_forcing()))[0]

    def bind_reaction(self, step_fraction: float = 0) -> Entrywise:
        """Return F at `step_fraction` of the current step, as a function of the values, (*batch, 1, *grid)."""
        if not isinstance(self.reaction, Varying):
            return self.reaction
        time = self.state.new_full((1,), (self.index + step_fraction) * self.step)
        return bind_coordinates(self.reaction, self.basis, time)

    def _take_krogstad_step(self) -> None:
        first = self._history[0]
        second, third, fourth, self.state = self._run_rule(_KROGSTAD_RULE, (self.state, first))
        if self.is_dense:
            forcings = (first, second.add_(third), fourth) if self._record_length > 1 else ()
            self.records.append((self.state, *forcings))
        self._last_stage = fourth
        self._has_forcing = False

    def _take_adams_step(self) -> None:
        forcing, self.state, excesses = self._run_rule(_ADAMS_RULE, (self.state, *self._history))
        self._history = [forcing, *self._history[:-1]]
        self._is_smooth = is_smooth(excesses)

    def _run_rule(self, rule: Rule, inputs: Sequence[Tensor]) -> list[Tensor]:
        if rule not in self._bound_rules:
            self._bound_rules[rule] = self.operations.bind_rule(rule, self._list_weights(rule), self.reaction)
        return self._bound_rules[rule](inputs, self.bind_reaction)

    def _list_weights(self, rule: Rule) -> Weights:
        """Return the weights of each stage of `rule` on the modes of `grid`."""
        device = self.state.device
        weights: list[Tensor | None] = [None]
        if rule.stages[0].weight_count:
            table, term_counts = _get_weight_table(rule, self.basis, self.step, device)
            rate_indices = self.operations.select_weighted_modes(_get_rate_indices(self.basis, device, self.grid))
            rows = table.gather(1, rate_indices.reshape(1, -1).expand(table.shape[0], -1))
            weights = list(rows.view(-1, *rate_indices.shape).split_with_sizes(term_counts))
        return [*weights, get_difference_matrix(device)] if rule.stages[-1].kind == StageKind.NORMS else weights


def analyse_initial_data(basis: Basis, u0: Tensor) -> Tensor:
    """Return the state of `u0`, (*batch, 1, *grid)."""
    return select_operations(basis, u0, basis.grid).analyse(u0.contiguous()).mul_(basis.mask.to(u0))


@cache_tensors(max_size=16)
def _get_rate_indices(basis: Basis, device: torch.device, grid: tuple[int, ...]) -> Tensor:
    """Return the column of each mode in the weight table, (*modes). It is 0 if `grid` does not resolve the mode."""
    if grid != basis.grid:
        return resize_spectrum(_get_rate_indices(basis, device, basis.grid), grid)
    return (get_distinct_rates(basis, device)[1] + 1) * (basis.mask.to(device) > 0)


@cache_tensors(max_size=32)
def _get_weight_table(rule: Rule, basis: Basis, step: float, device: torch.device) -> tuple[Tensor, list[int]]:
    """Return the weights of all combinations, (terms, 1 + distinct rates), and their term counts. Column 0 is zero."""
    weights = _WEIGHT_FUNCTIONS[rule](step * get_distinct_rates(basis, device)[0], step)
    return torch.nn.functional.pad(torch.cat(weights), (1, 0)), list(map(len, weights))


def _compute_krogstad_weights(z: Tensor, step: float) -> list[Tensor]:
    """Return the weights of the three stages and of the result, each (terms, rates), for z = `step` * rates."""
    stage_z = torch.stack([z / 2, z])
    half_decay, decay = torch.exp(-stage_z)
    (half_phi1, phi1), (half_phi2, phi2), (_, phi3) = (step * phi for phi in compute_phi_functions(stage_z, 3))
    middle_weight = 2 * phi2 - 4 * phi3
    return [
        torch.stack([half_decay, half_phi1 / 2]),
        torch.stack([half_decay, half_phi1 / 2 - half_phi2, half_phi2]),
        torch.stack([decay, phi1 - 2 * phi2, 2 * phi2]),
        torch.stack([decay, phi1 - 3 * phi2 + 4 * phi3, middle_weight, middle_weight, 4 * phi3 - phi2]),
    ]


def _compute_error_weights(z: Tensor, step: float) -> list[Tensor]:
    phi1 = step * compute_phi_functions(z, 1)[0]
    return [torch.stack([phi1, -phi1])]


_WEIGHT_FUNCTIONS = {
    _KROGSTAD_RULE: _compute_krogstad_weights,
    _ERROR_RULE: _compute_error_weights,
    _ADAMS_RULE: compute_adams_weights,
}
