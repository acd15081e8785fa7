"""Writes the script that reproduces a difference between two models without fnocheck."""

import base64
import io
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.errors import ViolationError

from .pair_comparison import ItemResult, compare_quantity
from .pair_quantities import ROLES, InputGradients, Outputs, ParameterGradients

_DERIVED_INPUTS = """\
# The example's arrays, repeated to these shapes, with noise on the main field.
inputs = [np.asarray(a[np.ix_(*map(np.mod, map(np.arange, shape), a.shape))]) for a, shape in zip(inputs, {shapes})]
factors = {amplitude} * np.random.default_rng(0).uniform(0.5, 1, inputs[{index}].shape)
inputs[{index}] = (factors * inputs[{index}]).astype(inputs[{index}].dtype)
"""

_FINAL_CHECK = """\
expected, actual = {reference}, {candidate}
assert all(np.isfinite(array).all() for array in list_arrays(actual)), "the candidate's result is not finite"
if isinstance(expected, list):
    expected, actual = (sorted((a.shape, a.dtype.kind) for a in arrays) for arrays in (expected, actual))
    assert actual == expected, f"the shapes and kinds are {{actual}}, expected {{expected}}"
"""


def format_pair_script(quantity: Outputs, result: ItemResult | None, amplitude: float) -> str:
    """Return code, in terms of `reference`, `candidate` and `example_input`, that fails as `result` does.

    Without a `result`, the code fails if the candidate raises, or if its result has another shape or is not finite.
    `amplitude` is the factor by which the inputs of `quantity` exceed the example.
    """
    pair = quantity.pair
    quantity, result, input_source = _choose_inputs(quantity, result, amplitude)
    parts = [
        "import base64\nimport io\n\nimport numpy as np\n",
        pair.script_helpers,
        pair.reference.format_script_function("reference"),
        pair.candidate.format_script_function("candidate"),
        input_source + _format_cotangents(quantity),
    ]
    calls = {role: f"run_{role}(inputs{', cotangents' * quantity.is_gradient})" for role in ROLES}
    if isinstance(quantity, InputGradients) and result and quantity.candidate_order != sorted(quantity.candidate_order):
        calls["candidate"] = f"run_candidate(inputs, [cotangents[index] for index in {quantity.candidate_order}])"
    if result is None:
        return "\n\n".join([*parts, _FINAL_CHECK.format(reference=calls["reference"], candidate=calls["candidate"])])
    lines = []
    selections = {role: result.item.selectors[role] for role in ROLES}
    expression = result.difference.expression
    tolerance = result.difference.tolerance
    shape = result.expected.shape
    if isinstance(quantity, ParameterGradients):  # The full correspondence is too long to print.
        match = quantity.matches[quantity.items.index(result.item)]
        position = int(np.abs(result.actual - result.expected).argmax())
        for role, selection in zip(ROLES, (match.reference, match.candidate), strict=True):
            selections[role] += f"[[{position if selection.indices is None else selection.indices[position]}]]"
        lines.append(
            "def list_numbers(array):\n"
            "    return (np.stack([array.real, array.imag], -1) if np.iscomplexobj(array) else array).ravel()\n\n"
        )
        shape = (1,)
    axes = result.item.axes
    message = f"{result.item.name}: {result.difference.measure} of the difference"
    lines += [
        "def compute_rms(array):\n    return np.sqrt(np.mean(np.abs(array) ** 2))\n\n",
        f"result = {calls['reference']}\nexpected = {selections['reference']}",
        f"result = {calls['candidate']}\nactual = {selections['candidate']}",
        "difference = np.asarray(actual, complex) - np.asarray(expected)",
        f"difference = difference.transpose({axes.find_order(len(shape))}).reshape({axes.find_shape(shape)})",
        f"observed = {expression}",
        f'assert observed <= {tolerance!r}, {message!r} + f" is {{observed:.3g}}, allowed {tolerance:.3g}"\n',
    ]
    return "\n\n".join([*parts, "\n".join(lines)])


def _choose_inputs(
    quantity: Outputs, result: ItemResult | None, amplitude: float
) -> tuple[Outputs, ItemResult | None, str]:
    """Return a quantity that fails like `quantity`, its result, and the code that defines its `inputs`.

    The code derives the inputs from the example if those fail too. Otherwise it contains the original inputs.
    """
    pair = quantity.pair
    leaves = ", ".join(f"example_input{path}" for path in pair.input_paths)
    source = f"inputs = [np.asarray(a.numpy(force=True) if hasattr(a, 'numpy') else a) for a in [{leaves}]]\n"
    if quantity.is_example:
        return quantity, result, source
    shapes = [array.shape for array in quantity.inputs]
    derivation = _DERIVED_INPUTS.format(shapes=shapes, index=pair.layout.field_index, amplitude=float(amplitude))
    variables: dict[str, Any] = {"np": np, "inputs": pair.example_inputs}
    exec(derivation, variables)  # The script's own code, so that it has exactly the inputs that are compared here.
    try:
        derived = quantity.replace_inputs(variables["inputs"])
        for derived_result in compare_quantity(derived, is_confirmed=True):
            if result and derived_result.differs and derived_result.item.name == result.item.name:
                return derived, derived_result, source + derivation
    except ViolationError:
        if result is None:
            return quantity, None, source + derivation
    except NotImplementedError:
        pass
    return quantity, result, f"inputs = {_format_arrays(quantity.inputs)}\n"


def _format_cotangents(quantity: Outputs) -> str:
    source = ""
    if quantity.is_gradient:
        source += "generator = np.random.default_rng(0)\ncotangents = []\n"
        for output in quantity.reference_outputs.values():
            source += f"parts = generator.standard_normal({(2, *output.shape)}, np.float32)\n"
            source += f"cotangents.append(np.asarray(parts[0]{' + 1j * parts[1]' * np.iscomplexobj(output)}))\n"
    return source


def _format_arrays(arrays: Sequence[Array]) -> str:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, *arrays)
    text = "\n".join(textwrap.wrap(base64.b64encode(buffer.getvalue()).decode(), 120))
    shapes = ", ".join(str(array.shape) for array in arrays)
    return f'list(np.load(io.BytesIO(base64.b64decode(  # of the shapes {shapes}\n"""{text}"""\n))).values())'
