"""The documented limits and defaults of the Picard FNO, its solver, its data and the trainer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, nan, pi
from typing import Any

from ..engine.claim import claim
from ..engine.measurements import Equality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .cases import PAPER

_LIMITS: dict[str, list[tuple[dict[str, Any], bool]]] = defaultdict(list)
"""For each call of `Subject.get_rejection`: its arguments, and whether they are valid."""


def _add_limit(call: str, parameter: str, valid: Sequence[Any], invalid: Sequence[Any], **context: Any) -> None:
    """Register `call` with each of the `valid` and `invalid` values of `parameter`, and the arguments `context`."""
    for values, is_valid in ((valid, True), (invalid, False)):
        _LIMITS[call] += [(context | {parameter: value}, is_valid) for value in values]


def _add_integer(call: str, parameter: str, minimum: int, maximum: int, **context: Any) -> None:
    _add_limit(call, parameter, (minimum, maximum), (minimum - 1, maximum + 1, minimum + 0.5, True), **context)


def _add_positive(call: str, parameter: str, **context: Any) -> None:
    _add_limit(call, parameter, (_SMALL,), (0, -1, inf, nan, "1", (1,)), **context)


def _add_size_limit(call: str, constant: str, size: int, **context: Any) -> None:
    """Register a `call` that needs exactly `size` of the limit `constant`, which is lowered to keep the call small."""
    _add_limit(call, constant, (size,), (size - 1,), **context)


_SMALL = 2.0**-20
_EPSILON = 2.0**-52
_EPSILON32 = 2.0**-23

# Operators and bases
_add_integer("Torus", "dim", 1, 3)
for _kind in ("Torus", "Rectangle", "Interval"):
    _add_limit(_kind, "order", (_SMALL, 1, 8), (0, -1, 8 + _SMALL, nan))
_add_limit("Torus", "order", (2,), (1, 3), dim=2)
_add_limit("Rectangle", "order", (2,), (1, 3), lengths=(1, 2, 3))
_add_limit("Rectangle", "lengths", ((_SMALL,), (1, 2, 3)), ((), (1, 2, 3, 4), (1, 0), (inf,)))
_add_limit("Torus", "lengths", ((_SMALL, 3),), ((1,), (1, 2, 3), (1, 0)), dim=2)
_add_positive("Torus", "diffusion")
_add_positive("Rectangle", "diffusion")
_add_limit("Rectangle", "boundary", ("dirichlet", "neumann"), ("robin",))
_add_positive("Interval", "length")
for _end in ("left", "right"):
    _add_limit("Interval", _end, ("dirichlet", 0, 1e9), (-_SMALL, inf, nan, "closed", "robin"))
_add_limit("Interval", "diffusion", ((_SMALL,), (1, 2)), ((), (1, 0), (inf,)))
_add_limit("Interval", "potential", ((-1,), (0, 2), (0,) * 1030), ((), (1, nan), (inf,), ("1",)))
_add_limit(
    "Interval",
    "singularities",
    [(row,) for row in ((0, -1, _SMALL), (1, 0, 0.5), (2, 1, 1 - _SMALL))],
    [
        (row,)
        for row in ((-_SMALL, 1, 0.5), (2 + _SMALL, 1, 0.5), (1, 1, 0), (1, 1, -1), (1, 1, 1), (1, 1, 2), (1, inf, 0.5))
    ],
    length=2,
)
_add_limit(
    "Interval",
    "deltas",
    [(row,) for row in ((_SMALL, _SMALL), (2 - _SMALL, 3))],
    [(row,) for row in ((0, 1), (-1, 1), (2, 1), (3, 1), (1, 0), (1, -1), (1, inf))],
    length=2,
)
_add_limit(
    "validate_grid", "grid", ((1, 1), (1, 2**26), (2**13, 2**13)), ((5,), (5, 5, 5), (0, 5), (5, 13421773)), dim=2
)
_add_limit("create_basis", "taper", ("sharp", "fejer", "vallee-poussin"), ("gaussian",))
_add_size_limit("create_basis", "kernels.method.MAX_MATRIX_ENTRIES", 5 * 4, method="matrix")
_add_limit("create_basis", "method", ("auto", "fft"), (), **{"kernels.method.MAX_MATRIX_ENTRIES": 1})
_add_limit("create_basis", "grid", ((7,), (8,)), ((6,), (3,)), cutoff=3)
_add_limit("create_basis", "grid", ((2,), (2048,)), ((1,), (2049,), (3000,)), kind="Rectangle")
_add_limit("create_basis", "cutoff", (1, 4, None), (0, 5, 6), kind="Rectangle")
_add_limit("create_basis", "cutoff", (0, 4, None), (-1, 5), kind="Rectangle", boundary="neumann")
_add_limit("create_basis", "cutoff", (0, 4, None), (-1, 5), kind="Interval")
_add_limit("create_basis", "order", (2,), (1, 4), kind="Interval", left=0, right=0, potential=(-_SMALL,))
_add_limit("create_basis", "potential", ((0,), (_SMALL,)), ((-3,),), kind="Interval", left=0, right=0, order=1)
_add_limit("evaluate_basis", "point", ((-9,), (99,)), ((inf,), (nan,), (1, 1), ()))
_add_limit(
    "evaluate_basis",
    "point",
    ((0, 0), (2, 3), (2, 3 * (1 + _EPSILON32))),
    ((-_SMALL, 1), (2.5, 1), (1, 3 * (1 + 1.5 * _EPSILON32)), (1, nan), (1,)),
    kind="Rectangle",
    lengths=(2, 3),
    grid=(3, 3),
)

# The regime and the nonlinearity
_REGIME = {"radius": _SMALL / 4, "bound": 3, "lipschitz": 2, "horizon": 0.25}
for _name in _REGIME:
    _add_positive("Regime", _name, **_REGIME)
_add_limit("Regime", "radius", (1 + 8 * _EPSILON,), (1 + 10 * _EPSILON,), bound=2, lipschitz=2, horizon=0.25)
_add_limit("Regime", "horizon", (0.5 - _SMALL,), (0.5, 0.75), radius=1e-20, bound=3, lipschitz=2)
_add_positive("compute_norm", "horizon")
_add_positive("LipschitzReLU", "bound", lipschitz=1)
_add_positive("LipschitzReLU", "lipschitz", bound=1)
_add_limit("LipschitzReLU", "pieces", (2, 6, 2**20), (0, 1, 3, 2**20 + 2), bound=1, lipschitz=1)
_add_limit("set_slopes", "slopes", ((-2, 2 + 4 * _EPSILON),), ((0, -2 - 6 * _EPSILON), (0, nan), (0,), (0, 0, 0)))
_add_limit("interpolate_line", "slope", (-2, 2), (-2 - _SMALL, 2 + _SMALL))
_add_limit("load_network", "limits", ((3, 2),), ((2, 3), (3, 1), (4, 2)))
_add_limit("power", "exponent", (1, 1.5), (1 - _SMALL, nan), strength=1)
_add_limit("compute_lipschitz", "name", ("kink",), ("pole", "root", "step", "varying"))
_add_limit("compute_lipschitz", "region", (), ([(0, 1), (0, 1)],))
_add_limit("compute_lipschitz", "bound", (_SMALL,), (0, inf))
_add_limit("compute_lipschitz", "offset", (3 * 2.0**-48,), (-5 * 2.0**-48,), bound=4)

# The model
_add_integer("create_model", "cutoff", 0, 2**20)
_add_integer("create_model", "depth", 1, 2**20)
_add_integer("create_model", "steps", 1, 2**20)
_add_limit("create_model", "taper", ("sharp",), ("gaussian",))
_add_limit("create_model", "method", ("auto", "fft", "matrix"), ("dense",))
_add_limit("use_function", "scale", (-2, 2), (-2 - 1e-10, 2 + 1e-10))
_add_limit("use_function", "scale", (1 / 3,), (0.334,), name="square")
_add_limit("use_function", "offset", (96 * _EPSILON,), (-97 * _EPSILON, 1, nan))
_add_limit("use_function", "name", ("kink",), ("sum",))
for _dtype in ("float32", "float64"):
    _add_limit("use_module", "slope", (-2, 2), (2.01,), dtype=_dtype)
_add_limit("replace_model_argument", "operator", (), ("torus",))
_add_limit("replace_model_argument", "regime", (), (_REGIME,))
_add_limit("replace_model_argument", "nonlinearity", (None,), ("u",))
_add_limit("pass_input", "u0", (), ([0.25] * 5,))
_add_limit("reload_varying", "length", (4.9,), (5.1,))
_add_limit("use_network", "lipschitz", (1, 2, 2 + 1.5e-12), (2 + 2.5e-12,))
_add_limit("use_varying", "weights", ((4, 0.2, 0),), ((4, 0.21, 0), (4.1, 0.2, 0), (-4, -0.2, 2.01)))
_add_limit("use_varying", "block_counts", ((1, 2),), ((3,),), weights=(4, 0, 0))
_add_limit("run_model", "value", (-0.5, 0.5 + 2 * _EPSILON), (-0.5 - 2.5 * _EPSILON, 1, nan))
_add_limit("run_model", "dtype", ("float64",), ("float32", "complex128", "int64"))
_add_limit("run_model", "shape", ((3, 3), (1, 2, 3, 4)), ((5,), (), (0, 3, 3)), operator={"dim": 2})
_add_limit("run_map", "shape", ((2, 4, 5),), ((2, 3, 5), (2, 5, 5), (8, 5)))
_add_limit("run_map", "dtype", (), ("float32",))
_add_integer("run_rollout", "blocks", 1, 2**20)
_add_limit("run_rollout", "shape", ((128, 8),), ((205, 5),), blocks=2**20)
_add_limit("arguments.check_size_limit", "size", (2**32,), (2**32 + 1,), description="the value count")
_add_size_limit("run_model", "arguments.MAX_VALUE_COUNT", 2 * 5 * 4)
_add_limit("run_query", "time", (0, 0.25, 0.25 * (1 + _EPSILON32)), (-_SMALL, 0.25 * (1 + 1.5 * _EPSILON32), nan))
_add_limit(
    "run_query",
    "shapes",
    (((5,), (1, 1), (1,)),),
    (
        ((5,), (1,), ()),
        ((2, 5), (3, 2, 1), (3, 2)),
        ((2, 5), (1, 2, 1), (1, 2)),
        ((2, 5), (2, 4, 1), (2, 3)),
        ((2, 5), (2, 2, 1), (2, 3)),
        ((2, 5), (2, 3, 2), (2, 3)),
        ((2, 5), (2, 0, 1), (2, 0)),
    ),
)
_add_limit("query_rollout", "time", (0, 2.0**18), (2.0**18 + 0.125, inf, nan))
_add_limit("run_rollout_query", "time", (0, 0.6), (-_SMALL,))
_add_limit("load_model", "source", ({"kind": "Rectangle"}, {"dim": 2}), ({"dim": 2, "diffusion": 0.5},))
_add_limit("load_model", "source", ({"kind": "Interval"}, {}), ({"diffusion": 2},), kind="Interval")
_add_limit("load_model", "source", ({"kind": "Rectangle", "diffusion": 2},), ({"diffusion": 2},), kind="Rectangle")
_add_limit("load_model", "source", ({"diffusion": 2},), ({"kind": "Rectangle", "diffusion": 2},))
_add_limit("load_model", "source", (), ({"diffusion": 2},), dim=2)

# The solver. For u' = u, doubling to 32, 64 and 128 steps changes u(1) by 1.2e-7, 7.5e-9 and 4.7e-10 of its size.
for _solver in ("integrate", "evolve"):
    _add_integer("solve", "steps", 1, 2**14, name="interrupt", solver=_solver)
    _add_positive("solve", "horizon", name="interrupt", solver=_solver)
    _add_positive("solve", "tolerance", name="interrupt", solver=_solver)
    _add_limit("solve", "value", (0.5,), (1e6,), name="square", steps=8, solver=_solver)
# From u0 = 12, u' = -u^3 overflows with 8 and with 16 steps, which must not end the search.
_add_limit("solve", "value", (12,), (), name="stiff", shape=(1,), tolerance=0.1)
_add_limit("solve", "value", (-1e300,), (inf, nan), name="interrupt")
_add_limit("solve", "dtype", ("float32",), ("complex128",), name="interrupt")
_add_limit("solve", "shape", ((1,),), ((0, 3),), name="interrupt")
_add_size_limit("solve", "picard.solver.MAX_STEPS", 32, tolerance=1e-6)
_add_size_limit("solve", "picard.solver.MAX_SEARCH_VALUES", 3 * 128, tolerance=2e-9)
_add_limit("solve", "picard.solver.MAX_SEARCH_VALUES", (1,), (), tolerance=2e-8)
_add_size_limit("solve", "arguments.MAX_VALUE_COUNT", 3 * 5 * 8, steps=7)
_add_size_limit("solve", "arguments.MAX_VALUE_COUNT", 3 * (5 * 2 + 6), steps=7, solver="evolve")

# The data and the sensors
_add_integer("solve_samples", "queries", 1, 2**20)
_add_size_limit("solve_samples", "arguments.MAX_VALUE_COUNT", 2 * 100 * 3, queries=100)
_add_limit("create_ball", "smoothness", (0.5 + _SMALL, 16), (0.5, 0.25, 16 + _SMALL, nan))
_add_limit("create_ball", "smoothness", (1.5 + _SMALL,), (1.5,), dim=3, grid=(3, 3, 3))
_add_positive("create_ball", "radius")
_add_limit("measure_norm", "shape", ((3, 5), (2, 3, 5)), ((5, 3), (2, 5), (5,)))
for _name in ("length", "nu", "fill"):
    _add_positive("GaussianProcess", _name)
_add_positive("GaussianProcess", "fill", nu=None)
_add_limit("sample_process", "nu", (2 + _SMALL, None), (2, 1))
_add_limit("sample_process", "count", (1,), (0, 2**24 + 1))
_add_limit("sample_process", "fill", (3,), (1000,))
_add_size_limit("sample_process", "arguments.MAX_VALUE_COUNT", 7 * 6, count=7)
_add_integer("create_sensor_grid", "per_axis", 1, 4096)
_add_integer("create_sensor_grid", "per_axis", 1, 16, dim=3)
_add_limit("create_sensors", "shape", ((1, 1), (4096, 1)), ((0, 1), (4097, 1), (1,), (3, 2), (3, 1, 1)))
_add_size_limit("create_sensors", "picard.sensors.MAX_TABLE_ENTRIES", 3 * 6)
_add_limit("reconstruct", "shape", ((3,), (4, 2, 3)), ((2,), (3, 4), ()))
_add_limit("reconstruct", "dtype", ("float32",), ("int64", "complex128"))
_add_limit("reconstruct", "value", (1e100,), (inf, nan))
_add_limit("create_observed_model", "radius", (0.25, 0.5), (0.5 + _SMALL,))
_add_limit("create_observed_model", "kind", ("Torus",), ("Rectangle",))
_add_limit("estimate_complexity", "signs", ((1, 2, 3),), ((0, 2, 3), (1, 3, 2), (1, 1, 6), (2, 3)))
_add_limit("estimate_complexity", "name", (), ("identity",))
_add_size_limit("estimate_complexity", "arguments.MAX_VALUE_COUNT", 200 * 10, signs=(200, 2, 3))

# Training
_SCHEDULE = {"epochs": 1, "batch": 1, "learning_rate": 1}
_add_integer("Schedule", "epochs", 1, 10**6, **_SCHEDULE)
_add_integer("Schedule", "batch", 1, 2**20, **_SCHEDULE)
_add_integer("Schedule", "seed", 0, 2**63 - 1, **_SCHEDULE)
_add_positive("Schedule", "learning_rate", **_SCHEDULE)
_add_limit("Schedule", "decay", ("cosine", "plateau"), ("adam", "linear"), **_SCHEDULE)
_add_limit("Schedule", "optimiser", ("adam", "soap"), ("cosine", "sgd"), **_SCHEDULE)
_add_limit("create_picard_trainer", "target", (_SMALL, 4), (0,))
_add_size_limit("create_picard_trainer", "arguments.MAX_VALUE_COUNT", 2 * 5 * 4 * 2)
_add_size_limit("create_picard_trainer", "arguments.MAX_VALUE_COUNT", 3 * 5 * 4 * 2, batch=7)
for _optimiser in ("adam", "soap"):
    _add_limit("train_epoch", "scale", (1e100,), (inf, nan), optimiser=_optimiser)
    _add_limit(
        "restore_trainer",
        "changes",
        ({}, {"optimiser.0.step": 2.0}),
        (
            *({prefix: None} for prefix in ("history", "optimiser", "model", "optimiser.0.exp_avg_sq")),
            *({"history": history} for history in ([], [[1.0]], 1.0)),
            {"optimiser.0.step": 0.0},
            {"optimiser.0.exp_avg": [1.0]},
            {"model.0": [1.0]},
        ),
        optimiser=_optimiser,
    )


# Validated fields
for _kind, _name, _fields in (
    ("Torus", "dim", {}),
    ("Rectangle", "order", {}),
    ("Interval", "length", {}),
    ("Regime", "radius", _REGIME),
    ("GaussianProcess", "fill", {}),
    ("Schedule", "epochs", _SCHEDULE),
):
    _add_limit("assign_field", "name", (), (_name,), kind=_kind, fields=_fields)


@dataclass(frozen=True)
class CallCase:
    """The name of a call whose limits or defaults are checked."""

    call: str


@claim(
    id="picard.argument_limits",
    family=Family.HYPOTHESES,
    kind="identity",
    source=f"{PAPER}, (12), (17) and Appendix B",
    statement="The operators, the model, the solver, the data and the trainer accept each argument at its limit, and "
    "reject it just beyond that limit or if it has the wrong type. A validated field cannot be reassigned.",
    hypotheses="Limits on memory are lowered for the check.",
    needs=("get_rejection",),
    pinned=tuple(map(CallCase, _LIMITS)),
    precision="any",
)
def check_argument_limits(subject: BuiltInSubject, case: CallCase) -> Iterator[Equality]:
    for arguments, is_valid in _LIMITS[case.call]:
        rejection = subject.get_rejection(case.call, arguments)
        yield Equality(
            f"{case.call} accepts {arguments!s:.200} ({rejection or 'no error'})", rejection is None, is_valid
        )


_SOLVER_DEFAULTS = {"steps": None, "tolerance": 1e-7}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Torus": {"dim": 1, "order": 2, "lengths": (), "diffusion": 1},
    "Rectangle": {"lengths": (pi,), "boundary": "dirichlet", "order": 2, "diffusion": 1},
    "Interval": {
        "length": pi,
        "left": "dirichlet",
        "right": "dirichlet",
        "diffusion": (1,),
        "potential": (0,),
        "singularities": (),
        "deltas": (),
        "order": 2,
    },
    "Basis": {"cutoff": None, "taper": "sharp", "method": "auto"},
    "semigroup_norm": {"cutoff": None, "taper": "sharp"},
    "PicardFNO": {"taper": "vallee-poussin", "nonlinearity": None, "method": "auto"},
    "PicardConfig": {"taper": "vallee-poussin"},
    "LipschitzReLU": {"pieces": 32},
    "integrate": _SOLVER_DEFAULTS,
    "evolve": _SOLVER_DEFAULTS,
    "GaussianProcess": {"length": 1, "nu": 2.5, "fill": 1},
    "Schedule": {"seed": 0, "decay": "cosine", "optimiser": "adam"},
    "Trainer": {"replayable": False},
    "load_picard": {"device": "cpu"},
}


@claim(
    id="picard.defaults",
    family=Family.HYPOTHESES,
    kind="identity",
    source=f"{PAPER}, Definition F.1 and Appendix B",
    statement="The optional parameters of the operators, the model, the solver, the prior and the trainer have the "
    "released defaults, so a call that omits one computes what the other claims check for that value.",
    hypotheses="None.",
    needs=("get_defaults",),
    pinned=tuple(map(CallCase, _DEFAULTS)),
    precision="any",
)
def check_defaults(subject: BuiltInSubject, case: CallCase) -> Iterator[Equality]:
    actual = subject.get_defaults(case.call)
    for name, expected in _DEFAULTS[case.call].items():
        yield Equality(f"the default of {name} in {case.call}", actual.get(name), expected)
