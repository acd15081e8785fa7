"""The text of the reproducer scripts for torch models.

Each body ends in a failing assertion or in the model's own exception. Its free variables are assigned above it.
"""

# ruff: noqa: E501

IMPORTS = "import copy\nimport dataclasses\n\nimport torch\n"

PREAMBLE = '''
{module_setup}
module.to({device!r}).eval()
examples = [{examples}]
examples = [torch.as_tensor(array).detach().to({device!r}, dtype) for array, dtype in zip(examples, [{dtypes}])]


def run(model, arrays):
    output = model({arguments})
    return [{outputs}]


def draw(shapes=None, seed=0):
    """Return the example's arrays, repeated to `shapes`, with noise on the main field."""
    arrays = []
    for array, shape in zip(examples, shapes or [array.shape for array in examples]):
        for axis, size in enumerate(shape):
            array = array.index_select(axis, torch.arange(size, device=array.device) % array.shape[axis])
        arrays.append(array.clone())
    field = arrays[{field_index}]
    noise = torch.rand(field.shape, generator=torch.Generator().manual_seed(seed)).to(field.device)
    arrays[{field_index}] = (field * (1 - noise / 2) if field.any() else noise).to(field.dtype)
    return arrays


def assert_close(actual, expected, tolerance=0.0):
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance, check_dtype=False, check_device=False)


'''

MODULE_SETUP = """while isinstance(model, torch.nn.DataParallel) or hasattr(model, "_orig_mod"):  # the latter is compiled
    model = next(model.children())
module = model"""

FUNCTION_SETUP = """import inspect

# The modules and parameters that the callable holds.
held = vars(model) if not inspect.isroutine(model) else {"self": getattr(model, "__self__", None)}
if inspect.isfunction(model):
    held = inspect.getclosurevars(model).globals | inspect.getclosurevars(model).nonlocals
module = torch.nn.Module()
for name, value in held.items():
    if isinstance(value, (torch.nn.Module, torch.nn.Parameter)):
        setattr(module, name, value)"""

_CAST = """
def cast(tensor, dtype):
    is_inexact = tensor.is_floating_point() or tensor.is_complex()
    return tensor.to(dtype.to_complex() if tensor.is_complex() else dtype) if is_inexact else tensor

"""

BODIES = {
    "batch": """
arrays = draw(shapes)
samples = torch.arange(-1, batch_size - 1, device=arrays[0].device) % len(arrays[input_axes.index(0)])
subset = [array if axis is None else array.index_select(axis, samples) for array, axis in zip(arrays, input_axes)]
for actual, expected, axis in zip(run(model, subset), run(model, arrays), output_axes):
    if axis is not None:
        assert_close(actual, expected.index_select(axis, samples), tolerance)
    elif set(output_axes) == {None}:
        assert actual.ndim == expected.ndim and actual.shape != expected.shape, (actual.shape, expected.shape)
# The other samples must not matter either.
subset[input_axes.index(0)] = subset[input_axes.index(0)].clone()
subset[input_axes.index(0)][1:] *= 2
for actual, expected, axis in zip(run(model, subset), run(model, arrays), output_axes):
    if axis is not None:
        assert_close(actual.select(axis, 0), expected.select(axis, samples[0]), tolerance)
""",
    "leak": """
arrays = draw(shapes)
changed = [array if axis is None else other for array, other, axis in zip(draw(shapes), draw(shapes, 1), input_axes)]
changed[field_index] *= amplitude
for array, original, axis in zip(changed, arrays, input_axes):
    if axis is not None:
        array[sample_index] = original[sample_index]
for actual, expected, axis in zip(run(model, changed), run(model, arrays), output_axes):
    if axis is not None:
        assert_close(actual.select(axis, sample_index), expected.select(axis, sample_index), tolerance)
""",
    "input": """
module.train(is_training)
arrays = draw()
versions = [array._version for array in arrays]
with torch.no_grad():
    run(model, arrays)
    assert_close(arrays, draw())
    assert [array._version for array in arrays] == versions, "the model wrote into its input"
    original = repr(example_input)
    if isinstance(example_input, dict):
        model(**example_input)
    else:
        model(*example_input) if isinstance(example_input, tuple) else model(example_input)
    assert repr(example_input) == original, "the model changed an item of its argument"
""",
    "determinism": """
expected = [output.clone() for output in run(model, draw())]
for _ in range(200):
    assert_close(run(model, draw()), expected, tolerance)
""",
    "history": """
unused_model = copy.deepcopy(model)
with torch.no_grad():
    run(model, draw(first_shapes))
    arrays = [array * factor for array, factor in zip(draw(shapes, seed=1), factors)]
    assert_close(run(model, copy.deepcopy(arrays)), run(unused_model, arrays), tolerance)
""",
    "overwrite": """
with torch.no_grad():
    outputs = run(model, draw())
    expected = [output.clone() for output in outputs]
    run(model, draw(seed=1))
assert_close(outputs, expected)
""",
    "state": """
for seed in range(warm_up_count):
    run(model, draw(seed=seed))
expected = module.state_dict()[name].clone()
run(model, draw(seed=warm_up_count))
assert_close(module.state_dict()[name], expected)
""",
    "growth": """
sizes = []
for seed in range(3):
    run(model, draw(seed=seed))
    owner, _, attribute = name.rpartition(".")
    sizes.append(len(getattr(module.get_submodule(owner), attribute)))
assert sizes[1] == sizes[2], f"the length of {name} after each call: {sizes}"
""",
    "registration": """
module.train()
pending = [output.grad_fn for output in run(model, draw())]
nodes = set()
while pending:
    if (node := pending.pop()) is not None and node not in nodes:
        nodes.add(node)
        pending.extend(successor for successor, _ in node.next_functions)
registered = {id(parameter) for parameter in module.parameters()}
shapes = [tuple(node.variable.shape) for node in nodes if hasattr(node, "variable") and id(node.variable) not in registered]
assert not shapes, f"the output depends on trainable tensors of shapes {shapes} that model.parameters() lacks"
""",
    "block_usage": """
weight = module.get_parameter(name).requires_grad_()
loss = sum((output * torch.randn_like(output)).real.sum() for output in run(model, draw()) if output.requires_grad)
(gradient,) = torch.autograd.grad(loss, weight)
parts = [gradient.real, gradient.imag] if gradient.is_complex() else [gradient[..., 0], gradient[..., -1]]
assert all(block.any() for block in [*parts, *gradient]), f"the gradient of {name}{suffix} is zero"
""",
    "usage": """
with torch.no_grad():
    expected = [output.clone() for output in run(model, draw())]
    for name in names:
        module.get_parameter(name).normal_()
    actual = run(model, draw())
assert not all(map(torch.equal, actual, expected)), f"the output is the same with other values of {names}"
""",
    "gradient": _CAST
    + """
torch.manual_seed(0)
module.train(is_training).requires_grad_()
for parameter in module.parameters():
    if not parameter.any():  # A zero would hide the gradients behind it.
        parameter.data.normal_(std=0.1)
for tensor in [*module.parameters(), *module.buffers()]:
    tensor.data = cast(tensor.data, torch.float64)
arrays = [cast(array, torch.float64) for array in draw()]
torch.set_default_dtype(torch.float64)
variable = module.get_parameter(name) if isinstance(name, str) else arrays[name].requires_grad_()


def compute_loss():
    torch.manual_seed(0)
    outputs = [output for output in run(model, [array.clone() for array in arrays]) if output.is_floating_point() or output.is_complex()]
    return sum((output * torch.randn(output.shape, dtype=output.dtype, device=output.device)).real.sum() for output in outputs)


(gradient,) = torch.autograd.grad(compute_loss(), variable, materialize_grads=True)
step = 1e-6 * variable.detach().abs().max() * torch.randn_like(variable)
with torch.no_grad():
    variable += step
    upper = compute_loss()
    variable -= 2 * step
    lower = compute_loss()
# The derivative by autograd, against a central difference.
torch.testing.assert_close((gradient.conj() * step).real.sum(), (upper - lower) / 2, rtol=1e-5, atol=0)
""",
    "training": """
module.train()
for _ in range(2):
    outputs = [output for output in run(model, draw()) if output.requires_grad]
    sum((output * torch.rand(output.shape, device=output.device)).real.sum() for output in outputs).backward()
    assert all(output.isfinite().all() for output in outputs), "an output is not finite"
    for name, parameter in module.named_parameters():
        assert parameter.grad is None or parameter.grad.isfinite().all(), f"the gradient of {name} is not finite"
""",
    "reload": """
torch.set_grad_enabled(False)
other_model = copy.deepcopy(model)
expected = run(model, draw())
for parameter in other_model.parameters():
    parameter *= 0.75 if parameter.requires_grad else 1
run(other_model.train().eval(), draw())
other_model.load_state_dict(model.state_dict())
assert_close(run(other_model, draw()), expected, tolerance)
""",
    "rebuild": """
torch.set_grad_enabled(False)
saved_shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items() if torch.is_tensor(tensor)}
run(model, draw())
assert saved_shapes == {name: tuple(tensor.shape) for name, tensor in model.state_dict().items() if torch.is_tensor(tensor)}
# Another instance draws other values of these arrays, so a checkpoint must hold them.
assert not set(names) - set(model.state_dict()), f"the state dict lacks {names}"
""",
    "cast": _CAST
    + """
expected = run(model, draw())
for dtype in [getattr(torch, name) for name in dtype_names]:
    module.double() if dtype == torch.float64 else module.float()
    for tensor in [*module.parameters(), *module.buffers()]:
        tensor.data = cast(tensor.data, dtype)  # the complex tensors
assert_close(run(model, [cast(array, dtype) for array in draw()]), expected, tolerance)
""",
    "uncast": """
with torch.autocast(examples[0].device.type, torch.bfloat16):
    run(model, draw())
""",
    "autocast": """
with torch.no_grad():
    expected = run(copy.deepcopy(model), draw())
    with torch.autocast(examples[0].device.type, torch.bfloat16):
        actual = run(model, draw())
assert_close(actual, expected, tolerance)
""",
    "device": """
with torch.no_grad():
    outputs = [run(copy.deepcopy(model).to(device), [array.to(device) for array in draw()]) for device in devices]
assert [output[0].device.type for output in outputs] == [torch.device(device).type for device in devices]
assert_close(*outputs, tolerance)
""",
    "compile": """
compiled_model = torch.compile(copy.deepcopy(model), backend="inductor" if generates_code else "eager")
with torch.no_grad():
    for seed in range(2):
        assert_close(run(compiled_model, draw(seed=seed)), run(model, draw(seed=seed)), tolerance)
""",
}
