"""The standalone scripts that reproduce the failures of discovered operators."""

from collections.abc import Mapping
from textwrap import dedent

from .operator_probe import FieldView, OperatorProbe
from .trace import Trace

_FIELD_FUNCTIONS = '''
def locate(shape, axes):
    """Return the field and the point of each element. `axes` has the row-major stride and the size of each axis."""
    index = np.arange(np.prod(shape)).reshape(shape)
    points = [index // stride % size for stride, size in axes]
    origins = index - sum(point * stride for point, (stride, _) in zip(points, axes))
    return np.unique(origins, return_inverse=True)[1].reshape(shape), points


def create_wave(mode, shape, axes, is_complex):
    """Return exp(2 pi i mode.x + i) in every channel, or its real part."""
    phase = sum(k * point / size for k, point, (_, size) in zip(mode, locate(shape, axes)[1], axes))
    wave = np.exp(2j * np.pi * phase + 1j)
    return wave if is_complex else wave.real


def compute_spectrum(values, axes):
    """Return the Fourier coefficients of each field of `values`, as (fields, *grid)."""
    field, points = locate(values.shape, axes)
    fields = np.zeros((field.max() + 1, *(size for _, size in axes)), complex)
    fields[(field, *points)] = values
    return np.fft.fftn(fields, axes=range(1, fields.ndim), norm="forward")
'''


def create_script(trace: Trace, body: str) -> str | None:
    """Return `body` after the functions that the expressions of the graph's executor call, if it has scripts."""
    prologue = trace.graph.executor.format_script()
    return prologue and f"{prologue}\n\n{dedent(body).strip()}\n"


def create_operator_script(probes: Mapping[str, OperatorProbe], body: str) -> str | None:
    """Return a script that defines, for each name in `probes`, the operator as a function of that name.

    It also defines NAME_input and NAME_output: the shape, the axes and whether the array is complex.
    """
    trace = next(iter(probes.values())).trace
    if trace.graph.executor.format_script() is None:
        return None
    definitions = [_define_operator(name, probe) for name, probe in probes.items()]
    return create_script(trace, "\n\n\n".join([_FIELD_FUNCTIONS.strip(), *definitions, dedent(body).strip()]))


def _define_operator(name: str, probe: OperatorProbe) -> str:
    operator = probe.operator
    evaluation = probe.trace.graph.executor.format_evaluation({operator.source: "lambda _: values"}, operator.sink)
    scale = probe.input_scale
    return "\n".join(
        [
            f"def {name}(x):",
            f"    {f'Apply {operator} within the model, without its bias.'!r}",
            f"    with_input, with_zero = ({evaluation} for values in ({scale} * x, 0 * x))",
            f"    return (with_input - with_zero) / {scale}",
            "\n",
            f"{name}_input = {_describe_view(probe.source)}",
            f"{name}_output = {_describe_view(probe.sink)}",
        ]
    )


def _describe_view(view: FieldView) -> str:
    return repr((view.node.shape, [(axis.stride, axis.size) for axis in view.axes], view.node.is_complex))
