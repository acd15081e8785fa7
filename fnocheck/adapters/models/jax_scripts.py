"""The text of the scripts that reproduce a failure of a JAX model without fnocheck.

Each body ends in a failing assertion or in the model's own exception. Its free variables are assigned above it.
"""

import sys
from typing import Any

PREAMBLE = """\
import copy
import zlib
from collections import Counter

import jax
import numpy as np

{setup}
examples = [np.asarray(array, dtype) for array, dtype in zip([{examples}], {dtypes})]


def run(model, arrays):
    arrays = [jax.numpy.asarray(array) for array in arrays]
    return jax.tree.leaves(model({arguments}))


def trace(arrays):
    with jax.disable_jit():
        return jax.make_jaxpr(lambda *arrays: run(model, arrays))(*arrays)

"""

_LAW_FUNCTIONS = '''
def draw(shapes=None, seed=0):
    """Return the example's arrays, repeated to `shapes`, with noise on the main field."""
    arrays = [
        array[np.ix_(*(np.arange(new) % old for old, new in zip(array.shape, shape)))].copy()
        for array, shape in zip(examples, shapes or [array.shape for array in examples])
    ]
    field = arrays[field_index]
    noise = np.random.default_rng(seed).random(field.shape)
    arrays[field_index] = (field * (1 - noise / 2) if field.any() else noise).astype(field.dtype)
    return arrays


def assert_close(actual, expected, tolerance=0.0):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_array, expected_array, rtol=0, atol=tolerance, strict=True)


def run_with_step(step):
    """Add `step` times a random array to the parameters with `checksums`, or to the main input if there are none."""
    generator = np.random.default_rng(0)

    def displace(array):
        direction = generator.standard_normal((2, *array.shape)) * (np.abs(array).max() or 1)
        return array + step * (direction[0] + 1j * direction[1] if np.iscomplexobj(array) else direction[0])

    arrays = draw()
    traced = trace(arrays)
    if not checksums:
        arrays[field_index] = displace(arrays[field_index])
    constants = list(traced.consts)
    for index, array in enumerate(constants):
        if jax.numpy.issubdtype(array.dtype, np.inexact) and zlib.crc32(np.asarray(array).tobytes()) in checksums:
            constants[index] = displace(array)
    return jax.core.eval_jaxpr(traced.jaxpr, constants, *arrays)


'''

_BODIES = {
    "batch": """
arrays = draw(shapes)
samples = np.arange(batch_size)[::-1] % len(arrays[field_index])
subset = [array if axis is None else array.take(samples, axis) for array, axis in zip(arrays, input_axes)]
subset[field_index][1:] *= 2  # The other samples must not matter.
for actual, expected, axis in zip(run(model, subset), run(model, arrays), output_axes):
    if axis is not None:
        assert actual.shape[axis] == batch_size, actual.shape
        assert_close([actual.take(0, axis)], [expected.take(samples[0], axis)], tolerance)
    elif set(output_axes) == {None}:
        assert actual.shape != expected.shape, actual.shape
""",
    "leak": """
arrays = draw(shapes)
changed = draw(shapes, 1)
changed[field_index] *= amplitude
changed[field_index][sample_index] = arrays[field_index][sample_index]
for actual, expected, axis in zip(run(model, changed), run(model, arrays), output_axes):
    if axis is not None:
        assert_close([actual.take(sample_index, axis)], [expected.take(sample_index, axis)], tolerance)
""",
    "determinism": """
with jax.disable_jit():
    expected = run(model, draw())
    for _ in range(20):
        assert_close(run(model, draw()), expected, tolerance)
""",
    "history": """
unused_model = copy.deepcopy(model)
run(model, draw(first_shapes))
arrays = [array * factor for array, factor in zip(draw(shapes, seed=1), factors)]
assert_close(run(model, arrays), run(unused_model, arrays), tolerance)
""",
    "state": """
for seed in range(warm_up_count):
    run(model, draw(seed=seed))
expected = jax.tree.leaves(model)
run(model, draw(seed=warm_up_count))
assert all(actual is leaf for actual, leaf in zip(jax.tree.leaves(model), expected)), f"a call changes {name}"
""",
    "usage": """
is_unchanged = all(map(np.array_equal, run_with_step(1.0), run_with_step(0.0)))
assert not is_unchanged, f"the output is the same with other values of {names}"
""",
    "gradient": """
def compute_loss(step):
    generator = np.random.default_rng(1)
    return sum((output * generator.standard_normal(output.shape)).real.sum() for output in run_with_step(step))


# The derivative by jax.grad, against a central difference.
np.testing.assert_allclose(jax.grad(compute_loss)(0.0), (compute_loss(1e-3) - compute_loss(-1e-3)) / 2e-3, rtol=0.03)
""",
    "compile": """
compiled_model = jax.jit(lambda arrays: run(model, arrays))
for seed in range(2):
    assert_close(compiled_model(draw(seed=seed)), run(model, draw(seed=seed)), tolerance)
""",
}

GRAPH_FUNCTIONS = '''
def run_edited(shapes, edits, target, uses_custom_rules=False):
    """Run the model on the example, resampled to `shapes`, and return the array `target` of its jaxpr."""
    counts = Counter()
    values = {}

    def visit(name, arrays):
        results = []
        for array in arrays:
            counts[name] += 1
            key = f"{name} {counts[name]}"
            values[key] = jax.numpy.asarray(edits[key](array), array.dtype) if key in edits else array
            results.append(values[key])
        return results

    def run_jaxpr(jaxpr, arguments):
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*jaxpr.consts, *arguments]))

        def read(atoms):
            return [atom.val if hasattr(atom, "val") else known[atom] for atom in atoms]

        for equation in jaxpr.eqns:
            primitive, parameters = equation.primitive, equation.params
            if primitive.name in INLINED_CALLS:
                results = run_jaxpr(parameters.get("call_jaxpr") or parameters["jaxpr"], read(equation.invars))
                if primitive.name.startswith("custom"):
                    if uses_custom_rules:
                        results = primitive.bind(*read(equation.invars), **primitive.get_bind_params(parameters))
                    results = visit("custom_derivative", results)
            else:
                results = primitive.bind(*read(equation.invars), **primitive.get_bind_params(parameters))
                results = visit(primitive.name, results if primitive.multiple_results else [results])
            known.update(zip(equation.outvars, results))
        return read(jaxpr.outvars)

    arrays = [
        array[np.ix_(*(np.arange(new) * old // new for old, new in zip(array.shape, shape)))]
        for array, shape in zip(examples, shapes)
    ]
    traced = trace(arrays)
    values.update({f"constant {number}": array for number, array in enumerate(traced.consts, 1)})
    run_jaxpr(traced, visit("input", arrays))
    return values[target]


def evaluate(shapes, edits, target):
    numpy_edits = {key: lambda array, edit=edit: edit(np.array(array)) for key, edit in edits.items()}
    return np.array(run_edited(shapes, numpy_edits, target))


def run_backward(shapes, source, target, cotangent):
    """Return the gradient of Re <cotangent, target> for the array `source`."""

    def compute_loss(array):
        return (np.conj(cotangent) * run_edited(shapes, {source: lambda _: array}, target, True)).real.sum()

    return np.conj(jax.grad(compute_loss)(evaluate(shapes, {}, source)))
'''


def format_setup(model: Any, name: str) -> str:
    """Return the statement that puts the module `model`, in the variable `name`, into evaluation mode."""
    if "flax.nnx" in sys.modules and isinstance(model, sys.modules["flax.nnx"].Module):
        return f"{name}.eval()"
    if "equinox" in sys.modules and isinstance(model, sys.modules["equinox"].Module):
        return f"import equinox\n\n{name} = equinox.nn.inference_mode({name})"
    return ""


def format_law_script(preamble: str, name: str, values: dict[str, object]) -> str | None:
    """Return the script `name` with `values` as variables, or None if there is no such script for JAX."""
    if name not in _BODIES:
        return None
    variables = "".join(f"{variable} = {value!r}\n" for variable, value in values.items())
    return preamble + _LAW_FUNCTIONS + variables + _BODIES[name]
