"""The ranges and the defaults of the lattice library's arguments."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, is_dataclass
from typing import Any

from ..engine.claim import claim
from ..engine.measurements import Equality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .cases import PAPER

Scalar = int | float | str
Value = Scalar | tuple[Scalar, ...] | tuple[tuple[Scalar, ...], ...]


@dataclass(frozen=True)
class ArgumentRangeCase:
    """Values of one argument that the library must accept, and values that it must reject.

    Attributes:
        call: the name under which the subject lists the call and the argument that varies in it.
        message: a substring of the error message for the last of the `rejected` values.
        constant: the path of a limit in the library, and the value to which the check lowers it.
        is_type_error: whether the `rejected` values raise TypeError instead of ValueError.
    """

    call: str
    accepted: tuple[Value, ...]
    rejected: tuple[Value, ...]
    message: str = ""
    constant: tuple[str, int] | None = None
    is_type_error: bool = False


def _build_range(call: str, minimum: int, maximum: int) -> ArgumentRangeCase:
    return ArgumentRangeCase(call, (minimum, maximum), (minimum - 1, maximum + 1), str(maximum))


def _build_size_limits(
    call: str, value: Value, constant: tuple[str, int]
) -> tuple[ArgumentRangeCase, ArgumentRangeCase]:
    """Return two cases: `value` is accepted with the limit `constant`, and is rejected if that limit is 1 lower."""
    path, limit = constant
    accepting_case = ArgumentRangeCase(call, (value,), (), constant=constant)
    rejecting_case = ArgumentRangeCase(call, (), (value,), constant=(path, limit - 1))
    return accepting_case, rejecting_case


_MAX_ENTRIES = "lattice.index_sets.MAX_ENTRIES"

_INDEX_SETS = (
    _build_range("box dim", 1, 128),
    ArgumentRangeCase("box bound", (0,), (-1, 2048), str(2**24)),
    *_build_size_limits("box bound", 2, (_MAX_ENTRIES, 50)),
    ArgumentRangeCase("box bound as text", ("2", "2.0"), ("2.5", "-1"), "-1"),
    ArgumentRangeCase("non-negative rational", ("0", "1/2"), ("-1/2",), "non-negative"),
    _build_range("cross dim", 1, 128),
    ArgumentRangeCase("cross omega", ("1/2", 64), (0, -1, "1/3", 0.75, 64.5), "64.5"),
    ArgumentRangeCase(
        "cross bound", (1, "1e0001", f"{1:01000}"), (0, "1/2", "1/0", "1e00001", f"{1:01001}", "two"), "two"
    ),
    ArgumentRangeCase("cross weights", ((1, "1/9"),), ((1,), (1, 1, 1), (1, 0))),
    ArgumentRangeCase("cross dim and bound", (), ((1, 2**48), (1, 2**50), (2, "1e900")), str(2**24)),
    *(
        case
        for numbers, mode_count in ((("1/2", 2, 2), 8), (("1/2", 9, 1), 16), ((2, "1/4", 9), 21), (("1/2", 8), 4))
        for case in _build_size_limits(
            "cross bound and weights", numbers, (_MAX_ENTRIES, (len(numbers) - 1) * mode_count)
        )
    ),
    ArgumentRangeCase("cross bound", (), ("1/2",), "no mode"),
    ArgumentRangeCase("modes shape", ((1, 2),), ((1, 2, 1), (2,), (1, 3)), "(count, 2)"),
    ArgumentRangeCase("modes shape", (), ((0, 2),), "empty"),
    ArgumentRangeCase("modes dtype", ("int8", "int32"), ("float32", "complex64"), "integers"),
    ArgumentRangeCase("field y dtype", ("float32",), ("int64", "complex64"), "must be real"),
    *(
        ArgumentRangeCase("series shapes", (((1, 1), (2, 1)),), (shapes,), "(batch, count)")
        for shapes in (((1,), (2, 1)), ((1, 1, 1), (2, 1)), ((2, 1), (2, 1)), ((1, 1), (1, 2)), ((1, 1), (1,)))
    ),
    *(
        case
        for dim, bound, mode_count in ((1, 9, 7), (2, 9, 33), (3, 4, 81))
        for case in _build_size_limits("cross dim and bound", (dim, bound), (_MAX_ENTRIES, dim * mode_count))
    ),
    ArgumentRangeCase(
        "modes",
        (((0, 1),), ((0, 1), (1, 0), (1, 1))),
        ((), (0, 1), ((0,),), ((0, 1, 2),), ((0.5, 1),), ((0, 1), (5, 1)), ((1, 2), (0, 0), (0, 3), (1, 2))),
        "(1, 2) is listed twice",
    ),
    ArgumentRangeCase(
        "modes of real data", (((1, -2), (-1, 2)),), (((1, -2), (-1, -2)), ((0, 0), (0, 1))), "complex_data"
    ),
    ArgumentRangeCase("modes of a state_dict", (((-1,), (0,), (1,)),), (((1,), (0,), (-1,)), ((0,), (1,), (2,)))),
    ArgumentRangeCase("field eta", (1e-9,), (-1, 0), "eta"),
    ArgumentRangeCase("field y shape", ((2, 6),), ((6,), (2, 5), (2, 7), (2, 6, 1)), "(batch, 6)"),
)

_POINTS = (
    ArgumentRangeCase("grid shape", ((1,) * 32,), ((), (1,) * 33), "32"),
    ArgumentRangeCase("grid shape", ((1,), (2**31,), (2**15, 2**16)), ((0,), (-1, -1), (2**15, 2**16 + 1)), str(2**31)),
    ArgumentRangeCase("grid coordinates", ((2**14, 2**15),), ((2**14, 2**15 + 1),), str(2**30)),
    _build_range("lattice dim", 1, 2**16),
    _build_range("lattice size", 1, 2**31),
    _build_range("lattice component", -(2**64), 2**64),
    ArgumentRangeCase("lattice coordinates", (2**29,), (2**29 + 1,), str(2**30)),
)

_MODELS = (
    ArgumentRangeCase(
        "modes of a configuration",
        (((1 - 2**63,),), ((2**63 - 1, 0), (0, 0))),
        ((), ((-(2**63),),), ((2**63,),), ((0,), (0, 1))),
        "dimension",
    ),
    ArgumentRangeCase("shape of a configuration", ((4,),), ((),), "shape"),
    *(ArgumentRangeCase("extra state length", (6,), (length,), "(6,)") for length in (5, 7)),
    ArgumentRangeCase("point count of a step", (), (2**33 // 3 + 1,), str(2**33)),
    ArgumentRangeCase("width count", (2,), (1, 1026), "1025"),
    ArgumentRangeCase("hidden layer counts", ((0, 0),), ((512, 513),), "1024"),
    ArgumentRangeCase("hidden layer counts", ((1, 3),), ((2, 3), (5, 0)), constant=("lattice.model.MAX_LAYERS", 4)),
    *(_build_range(call, 1, 2**16) for call in ("channels_in", "channels_out", "lifting width", "projection width")),
    ArgumentRangeCase("widths", ((1, 2**16, 1),), ((0, 1), (1, 0), (1, 2**16 + 1)), str(2**16)),
    ArgumentRangeCase("channels_out of a wide model", (1,), (2,), str(2**33)),
    ArgumentRangeCase(
        "convolution modes and channels",
        ((1, 1, 1), (1, 2**16, 2**16), (4, 2**15, 2**15)),
        ((1, 0, 1), (1, 1, 0), (1, 2**16 + 1, 1), (1, 1, 2**16 + 1), (4, 2**15, 2**15 + 1)),
        str(2**32),
    ),
    ArgumentRangeCase("activation", ("relu",), ("elu",), "activation"),
    ArgumentRangeCase("embedding", ("none",), ("fourier",), "embedding"),
    ArgumentRangeCase("method", ("fft",), ("dft",), "method"),
    ArgumentRangeCase("units", ((-1, 1e-9, 1e9),), (("nan", 1, 1), (0, 0, 1), (0, "inf", 1), (0, 1, -1)), "size"),
    ArgumentRangeCase(
        "input shape", ((1, 1, 4),), ((0, 1, 4), (2, 2, 4), (2, 1, 2, 2), (2, 4), (2, 1, 5)), "(batch, 1, 4)"
    ),
    ArgumentRangeCase("input grid", ((3,),), ((3, 3), (2,)), "(-1,) and (1,)"),
    ArgumentRangeCase("input grid of a matrix", (), (2**22 // 3 + 1,), str(2**22)),
    ArgumentRangeCase("input grid of a matrix", (13,), (14,), constant=("kernels.method.MAX_MATRIX_ENTRIES", 40)),
    ArgumentRangeCase("input is complex", (1,), (0,), "complex_data"),
    ArgumentRangeCase("output grid", ((1,),), ((3, 3),), "dimension 2"),
    ArgumentRangeCase("output coordinates shape", ((1,), (3, 2, 1)), ((), (1, 2)), "dimension 2"),
    ArgumentRangeCase("a_at shape", ((2, 1, 5),), ((1, 1, 5), (3, 1, 5), (2, 1, 4)), "a_at"),
    ArgumentRangeCase("a_at has points", (1,), (0,), "a_at"),
    # The limit is 8 (bits of the point count + the root of the mode count) = 8 (13 + 7) machine epsilons.
    ArgumentRangeCase("input outside the index set", (0, 154), (166, 2**20), "a_at"),
    ArgumentRangeCase("kernel shape", ((3, 1, 1),), ((2, 1, 1), (4, 1, 1), (3, 1)), "(3, 1, 1)"),
    ArgumentRangeCase("kernel asymmetry", (0, 4), (4.25,), "conj"),
    ArgumentRangeCase(
        "options of a state_dict",
        (("swish", "coordinates"),),
        (("relu", "coordinates"), ("tanh", "coordinates"), ("swish", "periodic")),
        "embedding='coordinates'",
    ),
    ArgumentRangeCase("test target shape", ((2, 1, 4),), ((1, 1, 4), (2, 2, 4), (3, 1, 4), (2, 1, 1)), "(2, 1, 4)"),
    ArgumentRangeCase("test target value", (2**-20,), (0,)),
    ArgumentRangeCase("target shape", ((2, 1, 4),), ((2, 1, 1), (2, 2, 4), (2, 4)), "(2, 1, 4)"),
    ArgumentRangeCase("target value", (2**-20,), (0, "nan")),
    ArgumentRangeCase("constant input at other points", (0, 1), ()),
    # A sample has 4 points, and the outputs of P, W and Q have 2, 5 and 1 channels.
    ArgumentRangeCase(
        "sample count and batch size", ((3, 9), (9, 3)), ((4, 4),), constant=("lattice.training.MAX_STEP_VALUES", 96)
    ),
    ArgumentRangeCase("sample count and batch size", (), ((3, 3),), constant=("lattice.training.MAX_STEP_VALUES", 95)),
)

_SOLVER = (
    ArgumentRangeCase("solver mode counts", ((1, 1), (2**14, 2**12)), ((2**14, 2**12 + 1),), str(2**26)),
    ArgumentRangeCase("solver FFT size", (), (2**24 + 1,), str(2**24)),
    ArgumentRangeCase("solver FFT size", (20,), (21,), constant=("lattice.galerkin.MAX_GRID_POINTS", 20)),
    ArgumentRangeCase("solver field shape", ((1, 2),), ((1, 1), (1, 3), (2, 2, 2)), "(batch, 2)"),
    ArgumentRangeCase("solver load shape", ((3,),), ((2,), (4,), (1, 3)), "(3,)"),
    ArgumentRangeCase("solver load mean", (2**-46,), ("nan", -1.25 * 2**-46), "mean"),
    ArgumentRangeCase("solver field coefficient", (0.5,), ("inf", "nan"), "sample 2 is not finite"),
    ArgumentRangeCase("solver field wavenumber", (1,), (2**22 + 1,), "could not"),
    ArgumentRangeCase("solver tolerance", (0.5,), (-1, 0), "tolerance must"),
    # The margin on n points is about 3 (pi / n)^2 / 2: 0.0145 for n = 32, and 0.0036 for n = 64.
    ArgumentRangeCase(
        "solver field minimum", (0.015,), (0.014,), "sample 0 could not", ("lattice.ellipticity.MAX_CHECKED_POINTS", 32)
    ),
)

_RULES = (
    ArgumentRangeCase("cbc size", (2, 3), (1, 6, 9, 2**24 + 1), f"{2**24}"),
    _build_range("cbc alpha", 1, 8),
    _build_range("cbc alpha with shifts", 1, 1),
    ArgumentRangeCase(
        "cbc size and min_point_count", ((8, 2), (8, 8)), ((8, 1), (8, 16), (8, 3), (8, 6), (7, 2), (17, 4))
    ),
    ArgumentRangeCase("cbc size, orders and alpha", (), ((2**13, 2**15 + 1, 1),), str(2**28)),
    *_build_size_limits("cbc size, orders and alpha", (16, 3, 1), ("lattice.cbc.MAX_STATE", 48)),
    *_build_size_limits("cbc size, orders and alpha", (16, 3, 8), ("lattice.cbc.MAX_STATE", 16 * 48)),
    *_build_size_limits("cbc size, product weight count and alpha", (16, 3, 1), ("lattice.cbc.MAX_STATE", 16)),
    ArgumentRangeCase(
        "cbc size, product weight count and alpha", (), ((2**24, 1025, 1), (2**19, 2**15 + 1, 1)), str(2**34)
    ),
    # The work is n s for product weights, and n s (1 + a^2 s / 8) for others. Beyond float64 it counts 64 times.
    *(
        case
        for call, sizes, work in (
            ("cbc size, product weight count and alpha", (7, 5, 1), 35),
            ("cbc size, product weight count and alpha", (7, 3, 7), 21),
            ("cbc size, product weight count and alpha", (16, 3, 8), 64 * 48),
            ("cbc size, product weight count and alpha", (8, 3, 7), 64 * 24),
            ("cbc size, dim and factor count", (16, 3, 2), 120),
        )
        for case in _build_size_limits(call, sizes, ("lattice.cbc.MAX_WORK", work))
    ),
    ArgumentRangeCase("cbc weight", (1e-100, 1e100), (1e-320, 1e200)),
    ArgumentRangeCase("weight", (1e-300,), (0, -1, "inf", "nan")),
    ArgumentRangeCase("weight count", (1,), (0, 2**16 + 1), str(2**16)),
    ArgumentRangeCase("factor counts", ((1, 1),), ((0,), (2,), (1, 2))),
    ArgumentRangeCase("factor counts and ratio count", ((8, 8), (3, 3, 6)), ((9, 9), (3, 3, 5), (3, 3, 7), (3, 2, 6))),
    ArgumentRangeCase("ratio", (0.5,), (0,), "ratio"),
    ArgumentRangeCase("POD lambda", (0.501, 1), (0.5, 1.001), "1/2"),
    ArgumentRangeCase("POD lambda", (), (0.4, 0.5), "1/2"),
    ArgumentRangeCase("SPOD lambda", (), (0.2, 0.25), "1/4"),
    ArgumentRangeCase("SPOD lambda", (0.251, 1), (0.25, 1.001), "1/4"),
    _build_range("SPOD alpha", 1, 8),
    ArgumentRangeCase("spatial weights dim", (1,), (0, 2**16 + 1), str(2**16)),
    _build_range("search max_node_count", 1, 2**20),
    ArgumentRangeCase("search size", (9,), (0, 8, 2**26 + 1), str(2**26)),
    ArgumentRangeCase("search mode count", (1,), (2**12 + 1,), str(2**25)),
    ArgumentRangeCase("search mode count", (5,), (6,), constant=("lattice.search.MAX_DIFFERENCES", 50)),
    ArgumentRangeCase("greedy span", (0,), (2**26 // 3 + 1,), str(2**26)),
    ArgumentRangeCase("greedy span", (10,), (11,), constant=("lattice.search.MAX_SPAN", 30)),
)


_TYPES = (
    *(
        ArgumentRangeCase(call, () if index else accepted, (name,), message, is_type_error=True)
        for call, accepted, rejected, message in (
            (
                "generating vector type",
                ("list", "iterator", "array", "tensor"),
                ("set", "dict", "str", "bytes", "scalar", "0-d array"),
                "generating_vector must",
            ),
            ("widths type", ("list", "array"), ("str", "scalar", "iterator"), "widths must"),
            ("solver modes type", ("array", "tensor"), ("str",), "modes must"),
            ("test a_at type", ("tensor",), ("array",), "a_at must"),
        )
        for index, name in enumerate(rejected)
    ),
    ArgumentRangeCase("hash of a record", ("Units", "Weights", "Construction", "WeightNorms"), (), is_type_error=True),
)


@claim(
    id="lattice.argument_ranges",
    family=Family.HYPOTHESES,
    kind="identity",
    source=f"{PAPER}, Sections 2 to 4",
    statement="The lattice library accepts each argument at the limits of its range. Just outside the range it "
    "raises a ValueError that names the limit. For an unsupported type it raises a TypeError that names the "
    "parameter.",
    hypotheses="Where a call at the limit would be costly, the limit is lowered or the tensors are not allocated.",
    needs=("probe_lattice_argument", "override_lattice_constants"),
    pinned=(*_INDEX_SETS, *_POINTS, *_MODELS, *_SOLVER, *_RULES, *_TYPES),
    precision="any",
)
def check_argument_range(subject: BuiltInSubject, case: ArgumentRangeCase) -> Iterator[Equality]:
    error_type = TypeError if case.is_type_error else ValueError
    with subject.override_lattice_constants([case.constant] if case.constant else []):
        values = case.accepted + case.rejected
        messages = {value: subject.probe_lattice_argument(case.call, value, error_type) for value in values}
    for value in case.accepted:
        yield Equality(f"the error for {case.call} = {value!r:.80}", messages[value], None)
    for value in case.rejected:
        yield Equality(f"{case.call} = {value!r:.80} is rejected", messages[value] is not None, True)
    if case.message:
        message = messages[case.rejected[-1]]
        yield Equality(f"{message!r} contains {case.message!r}", case.message in (message or ""), True)


@dataclass(frozen=True)
class SignatureCase:
    """`path` is a key of `_DEFAULTS`."""

    path: str


_LAYER_DEFAULTS = {
    "channels_in": 1,
    "channels_out": 1,
    "complex_data": False,
    "allow_aliasing": False,
    "method": "auto",
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "LatticeFNO": {
        **_LAYER_DEFAULTS,
        "widths": (16, 16, 16),
        "lifting_widths": (),
        "projection_widths": (),
        "embedding": "periodic",
        "units": (0, 1, 1),
        "activation": "gelu",
    },
    "LatticeFNO.forward": {"points": None, "at": None, "a_at": None},
    "SpectralConvolution": _LAYER_DEFAULTS,
    "SpectralConvolution.forward": {"points": None, "at": None},
    "compute_relative_error": {"points": None, "at": None, "a_at": None},
    "load_lattice": {"device": "cpu"},
    "hyperbolic_cross": {"omega": 1, "weights": None},
    "RandomField": {"omega": 1, "weights": None, "chebyshev": False},
    "EllipticSolver": {"method": "auto"},
    "EllipticSolver.__call__": {"tolerance": 1e-12},
    "cbc": {"alpha": 1, "shifted": False, "min_point_count": None},
    "find_reconstructing_lattice": {"size": None, "max_node_count": 300},
    **{f"{kind}_weights": {"gain": 1} for kind in ("pod", "spod", "spatial")},
}


@claim(
    id="lattice.defaults",
    family=Family.HYPOTHESES,
    kind="identity",
    source=f"{PAPER}, Sections 2 to 4",
    statement="Every argument can be passed by keyword, and an omitted argument has its released default. In "
    "particular, a model rejects points that alias, and its embedding is periodic.",
    hypotheses="The other claims pass these arguments explicitly.",
    needs=("get_lattice_defaults", "list_positional_only_parameters"),
    pinned=tuple(map(SignatureCase, _DEFAULTS)),
    precision="any",
)
def check_defaults(subject: BuiltInSubject, case: SignatureCase) -> Iterator[Equality]:
    yield Equality("the positional-only parameters", subject.list_positional_only_parameters(case.path), [])
    defaults = subject.get_lattice_defaults(case.path)
    for name, expected in _DEFAULTS[case.path].items():
        default = defaults[name]
        actual = astuple(default) if is_dataclass(default) and not isinstance(default, type) else default
        yield Equality(f"the default of {name}", actual, expected)
