"""Makes the models of the calling process available in worker processes, by a fork or by pickle.

A fork preserves every object, including those that pickle rejects: scripted and exported modules, locks and patched
classes. CUDA, JAX and autograd's threads do not work after a fork, so a process that uses them pickles its models.
"""

import importlib
import pickle
import sys
from collections.abc import Callable
from functools import partial

from .exception_format import format_exception
from .model_targets import ModelTarget, is_export_path, is_object
from .process_context import CLEAN_EXIT_CODE, MODEL_MODULE_NAMES, create_process_context, preload_modules

_JAX_MODULE_NAMES = ("jax", "equinox", "flax.linen", "flax.nnx")


def prepare_transfer(target: ModelTarget) -> tuple[Callable[[], ModelTarget], bool]:
    """Return a function that returns `target` in a worker, and whether that worker must be forked from this process.

    Raises:
        ValueError: if `target` has objects that can be neither inherited nor pickled.
    """
    if not is_object(target.model) and not is_object(target.candidate):
        preload_modules(MODEL_MODULE_NAMES)
        return partial(pickle.loads, pickle.dumps(target)), False
    if _can_fork(target):
        for name in MODEL_MODULE_NAMES:
            importlib.import_module(name)
        return lambda: target, True
    preload_modules([*MODEL_MODULE_NAMES, *filter(sys.modules.__contains__, _JAX_MODULE_NAMES)])
    return _pickle_target(target), False


def _can_fork(target: ModelTarget) -> bool:
    import torch

    if sys.platform != "linux" or torch.accelerator.is_available():
        return False
    models = [model for model in (target.model, target.candidate) if model is not None and not is_export_path(model)]
    may_use_jax = "jax" in sys.modules and not all(isinstance(model, torch.nn.Module) for model in models)
    return not may_use_jax and _is_autograd_available_after_fork()


def _is_autograd_available_after_fork() -> bool:
    """Try a backward pass in a fork. It fails once autograd has started threads, as after a compiled training step."""
    with create_process_context(uses_fork=True) as context:
        process = context.Process(target=_run_backward_pass)  # type: ignore[attr-defined]
        process.start()
        process.join()
    return bool(process.exitcode == CLEAN_EXIT_CODE)


def _run_backward_pass() -> None:
    import torch

    try:
        torch.ones((), device="cpu", requires_grad=True).backward()
    except RuntimeError:
        sys.exit(1)


def _pickle_target(target: ModelTarget) -> Callable[[], ModelTarget]:
    import torch

    from .model_pickler import pickle_model

    try:
        content = pickle_model(target)
    except Exception as error:
        raise ValueError(
            f"the model cannot be sent to a worker process: {format_exception(error)}; pass the name "
            "'file.py:function' of a function that returns (model, example_input) instead"
        ) from None
    uses_x64 = "jax" in sys.modules and bool(sys.modules["jax"].config.jax_enable_x64)
    return partial(_unpickle_target, content, torch.get_default_dtype(), uses_x64)


def _unpickle_target(content: bytes, default_dtype: object, uses_x64: bool) -> ModelTarget:
    """Restore the caller's default precisions first, without which JAX would load float64 arrays as float32."""
    importlib.import_module("torch").set_default_dtype(default_dtype)
    if uses_x64:
        importlib.import_module("jax").config.update("jax_enable_x64", True)
    try:
        target: ModelTarget = pickle.loads(content)
    except Exception as error:
        raise ValueError(f"the model cannot be loaded in a worker process: {format_exception(error)}") from None
    return target
