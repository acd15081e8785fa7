"""Inspects, configures and calls a subject. The package `protocols` has the signatures of its methods."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError
from fnocheck.core.validation import format_validation_error

from .claim import Claim, Subject
from .measurements import Array
from .protocols.declarations import SupportsConfigured
from .tf32 import disable_tf32

PRIMARY_METHODS = (
    *("spectral_layer", "lattice_conv", "picard", "heat_solver", "lattice_layer", "whole_model"),
    *("forced_heat_solver", "spectral_resample", "spectral_derivative", "power_spectrum"),
)
"""The methods of the public interface that each enable claims on their own."""

SCHEMES = ("etd2",)
"""The attributes by which a subject declares its time-stepping scheme, which enables the claims about that scheme."""

OPTIONAL_CAPABILITIES = (
    *("input_gradient", "weight_gradient", "save_layer", "load_layer", "cast_layer", "move_layer", "compile_layer"),
    *("autocast_layer", "set_n_modes", "get_n_modes", "conventions", "alias_free", "retained_fraction", *SCHEMES),
)
"""The methods and attributes that enable further claims about one of `PRIMARY_METHODS`."""

THIRD_PARTY_CAPABILITIES = ("power_spectrum", "alias_free", "retained_fraction")
"""The capabilities that the built-in models lack, so that a run on those omits their claims."""

BATCH_METHODS = ("lattice_conv_batch", "picard_batch", "heat_solver_batch")
"""The batched forms of `PRIMARY_METHODS`. The claims about a primary method also check its batched form."""

HEARTBEAT_CALLBACK: ContextVar[Callable[[], None]] = ContextVar("heartbeat_callback", default=lambda: None)
"""Called after each call of a subject, so that the timeout applies to one call and not to a complete case."""

PREVIOUS_OUTPUT: ContextVar[Array | None] = ContextVar("previous_output", default=None)
"""The array that the last call of this case returned."""

type ModeWindow = Literal["box", "cross", "blocks"] | Callable[[Array, tuple[int, ...]], Any]
type ChannelMixing = Literal["dense", "separable"] | Callable[[int, int], Any]

_DTYPES_BY_KIND = {"float32": {"f": np.float32, "c": np.complex64}, "float64": {"f": np.float64, "c": np.complex128}}

_Order = Annotated[float, Field(ge=1), AfterValidator(lambda order: min(order, 32))]  # Infinity is accepted.


def _get_precision_name(dtype: object) -> str:
    """Return "float32" or "float64" for such a string, a NumPy dtype or a torch dtype, real or complex."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    return {"complex64": "float32", "complex128": "float64", "float": "float64"}.get(name, name)


class Declarations(BaseModel, from_attributes=True):
    """The validated attributes of a subject that select its laws and tolerances. See `SubjectDeclarations`."""

    dtype: Annotated[Literal["float32", "float64"], BeforeValidator(_get_precision_name)] = "float32"
    device: Annotated[str, BeforeValidator(str)] = "cpu"
    time_order: _Order = 1
    solver_order: _Order | None = None
    space_order: _Order | None = None
    node_offset: Annotated[float, Field(ge=-1, le=1)] = 0
    mode_window: ModeWindow | None = None
    channel_mixing: ChannelMixing = "dense"
    fourier_nonlinearity: bool = False
    supports_small_grids: bool = True
    max_dim: Literal[3, 4] = 3
    retained_fraction: Annotated[float, Field(gt=0, le=1)] | None = None


def get_declarations(subject: Subject) -> Declarations:
    """Return the declarations of `subject`. Raise ValueError, which names the attribute, if one is invalid."""
    if isinstance(subject, Declarations):
        return subject
    try:
        return Declarations.model_validate(subject)
    except ValidationError as error:
        raise ValueError(f"the subject declares {format_validation_error(error)}") from None


def has_capability(subject: Subject, name: str) -> bool:
    """Return whether `subject` has the attribute `name`. A subclass disables one by setting it to None or False."""
    value = getattr(subject, name, None)
    return value is not None and value is not False


def has_required_capabilities(subject: Subject, claim: Claim) -> bool:
    return all(has_capability(subject, name) for name in claim.needs)


def uses_public_protocol(claim: Claim) -> bool:
    """Return whether `claim` applies to third-party subjects, not just the built-in models or the mathematics."""
    return bool(claim.needs) and claim.needs[0] in PRIMARY_METHODS and set(claim.needs[1:]) <= {*OPTIONAL_CAPABILITIES}


def applies_to_built_in(claim: Claim) -> bool:
    """Return whether `claim` is about the mathematics or about a capability of the built-in models."""
    return not claim.is_about_model and not {*claim.needs} & {*THIRD_PARTY_CAPABILITIES}


def get_required_schemes(claim: Claim) -> list[str]:
    return [name for name in claim.needs if name in SCHEMES]


def configure_subjects(subject: Subject, dtypes: Sequence[str], device: str) -> list[Subject]:
    """Return a copy of `subject` on `device` for each of `dtypes` that it supports.

    A subject without the method `configured` supports only its declared dtype, and is returned unchanged.
    """
    is_configurable = has_capability(subject, "configured")
    supported_dtypes: list[str] = [get_declarations(subject).dtype]
    if is_configurable:
        supported_dtypes = [_get_precision_name(dtype) for dtype in getattr(subject, "dtypes", supported_dtypes)]
    selected_dtypes = [dtype for dtype in dtypes if dtype in supported_dtypes]
    if not selected_dtypes:
        raise ValueError(
            f"the dtype must be one that the subject supports ({', '.join(supported_dtypes)}), got {', '.join(dtypes)}"
        )
    if not is_configurable:
        return [subject]
    return [cast(SupportsConfigured, subject).configured(dtype, device) for dtype in selected_dtypes]


def call[*Arguments, Output](
    subject: Subject, function: Callable[[*Arguments], Output], *arguments: *Arguments
) -> Output:
    """Call a method of a subject in the subject's precision, and detect writes into its inputs.

    Each NumPy array is passed as a C-contiguous copy, and real and complex arrays are converted to the declared dtype.
    On CUDA, TF32 is disabled during the call.

    Parameters:
        subject: the subject whose attributes `dtype` and `device` apply.
        function: a method of the subject, or a layer that it returned.
        *arguments: the positional arguments of `function`.

    Returns:
        The result of `function`. Pass it to `checked` to validate it.

    Raises:
        ViolationError: if `function` writes into an argument, or into the array that the previous call returned. In a
            check function, this exception fails the case.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import call
        >>> class Doubler:
        ...     dtype = "float32"
        ...     def double(self, x):
        ...         return 2 * x
        >>> subject = Doubler()
        >>> call(subject, subject.double, np.ones(2))
        array([2., 2.], dtype=float32)
    """
    declarations = get_declarations(subject)
    dtypes_by_kind = _DTYPES_BY_KIND[declarations.dtype]
    passed_arguments: Any = [*arguments]
    original_contents = {}
    for index, argument in enumerate(passed_arguments):
        if isinstance(argument, np.ndarray):
            array = argument.astype(dtypes_by_kind.get(argument.dtype.kind, argument.dtype), order="C")
            passed_arguments[index] = array
            original_contents[index] = (array.shape, array.tobytes())
    previous_output = PREVIOUS_OUTPUT.get()
    previous_bytes = None if previous_output is None else previous_output.tobytes()
    with disable_tf32(declarations.device):
        output = function(*passed_arguments)
    HEARTBEAT_CALLBACK.get()()
    PREVIOUS_OUTPUT.set(output if isinstance(output, np.ndarray) else None)
    if previous_output is not None and previous_output.tobytes() != previous_bytes:
        raise ViolationError("a call wrote into the array that the previous call returned", Cause.OUTPUT_CHANGED)
    for index, content in original_contents.items():
        if (passed_arguments[index].shape, passed_arguments[index].tobytes()) != content:
            raise ViolationError(f"the array passed as argument {index + 1} was changed", Cause.INPUT_CHANGED)
    return output
