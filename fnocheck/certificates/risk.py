"""Distribution-free certificates of a model's risk, from held-out data."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from fnocheck.core.arrays import Array
from fnocheck.impl.arguments import validate_finite, validate_positive
from fnocheck.impl.certificates.independence import find_dependence, find_loss_ordering
from fnocheck.impl.certificates.risk import bound_risk, count_required_samples
from fnocheck.reports.bounds_text import format_upper_bound

from .arrays import convert_to_array

_HYPOTHESES = (
    "the samples are independent draws from one distribution, and nothing is claimed for another",
    "they did not influence the model, its hyperparameters or tau",
)


class RiskCertificate(BaseModel):
    """Bounds on the loss X of a fixed model on a new input. Each fails with at most `failure_probability`.

    Attributes:
        loss: what X measures.
        sample_count: the number of independent samples.
        failure_probability: delta. All three bounds hold together with probability 1 - 3 delta.
        quantile: p.
        quantile_bound: a fraction p of all inputs has at most this loss. It is None if there are too few samples.
        threshold: tau, at which the losses are clipped.
        calibration_count: the number of leading samples that chose tau. The next two bounds do not use them.
        clipped_mean_bound: a bound on the mean of min(X, tau). It does not bound the mean of X.
        exceedance_bound: a bound on the probability that X exceeds tau.
        hypotheses: the assumptions of the bounds.
    """

    model_config = ConfigDict(ser_json_inf_nan="strings")

    loss: str
    sample_count: int
    failure_probability: float
    quantile: float
    quantile_bound: Annotated[float, Field(ge=0)] | None
    threshold: float
    calibration_count: int
    clipped_mean_bound: float
    exceedance_bound: float
    hypotheses: list[str]

    def __str__(self) -> str:
        if self.quantile_bound is None:
            required_count = count_required_samples(self.quantile, self.failure_probability)
            quantile_line = f"no bound on the {100 * self.quantile:g}% quantile, which needs {required_count} samples"
        else:
            quantile_line = f"X <= {format_upper_bound(self.quantile_bound)} for {100 * self.quantile:g}% of all inputs"
        return "\n  ".join([
            f"Risk from {self.sample_count} held-out samples, each bound with probability "
            f"{1 - self.failure_probability:g}. X is {self.loss}:",
            quantile_line,
            f"mean of min(X, tau) <= {format_upper_bound(self.clipped_mean_bound)}, for tau = {self.threshold:.4g}",
            f"P(X > tau) <= {format_upper_bound(self.exceedance_bound)}; the mean of X itself is not bounded",
            "Hypotheses:",
            *(f"  {hypothesis}" for hypothesis in self.hypotheses),
        ])  # fmt: skip


class RiskResult(BaseModel):
    """The certificate of a trained model, or the reason why it is `withheld`."""

    certificate: RiskCertificate | None = None
    withheld: str | None = None

    def __str__(self) -> str:
        return str(self.certificate or f"No distribution-free bound on the risk: {self.withheld}.")


def certify_risk(
    losses: ArrayLike | Tensor,
    inputs: ArrayLike | Tensor | None = None,
    *,
    used_inputs: Sequence[ArrayLike | Tensor] = (),
    targets: ArrayLike | Tensor | None = None,
    quantile: float = 0.95,
    failure_probability: float = 0.05,
    threshold: float | None = None,
) -> RiskCertificate:
    """Bound a quantile and the clipped mean of a fixed model's loss, for any distribution of its inputs.

    Parameters:
        losses: the losses on held-out samples, or upper bounds on them, (samples, ...). They may be infinite. Further
            axes, such as the queries or windows of one trajectory, are averaged.
        inputs: the inputs of those samples, (samples, ...), which are checked for dependence.
        used_inputs: the inputs of each set that trained or chose the model, such as `[training, validation]`.
        targets: the true outputs for `inputs`, with or without a time axis after the first. A state that is also an
            input reveals windows of one trajectory.
        quantile: the fraction of inputs for which the quantile bound holds.
        failure_probability: the probability with which each bound may fail.
        threshold: tau, chosen without these samples. By default it is twice the largest loss of the first quarter of
            the samples, or of the first 64, and the clipped mean uses the others.

    Returns:
        The bounds and their hypotheses. `str` formats them.

    Raises:
        ValueError: if a loss is negative or NaN, or the largest losses come first; or if the inputs have duplicates,
            overlap `used_inputs`, lie on a lattice or are windows of one trajectory.

    Examples:
        >>> import numpy as np
        >>> import fnocheck
        >>> inputs = np.random.RandomState(0).rand(1000)
        >>> certificate = fnocheck.certify_risk(inputs**2, inputs)
        >>> 0.95**2 < certificate.quantile_bound < 0.96, 1 / 3 < certificate.clipped_mean_bound < 0.4
        (True, True)
    """
    for name, value in (("quantile", quantile), ("failure_probability", failure_probability)):
        if not 0 < validate_finite(name, value) < 1:
            raise ValueError(f"{name} must be strictly between 0 and 1, got {value!r}")
    if threshold is not None:
        threshold = validate_positive("threshold", threshold)
    loss_array = _validate_losses(convert_to_array("losses", losses))
    if inputs is not None:
        _validate_independence(len(loss_array), inputs, used_inputs, targets)
    elif len(used_inputs) or targets is not None:
        raise ValueError("used_inputs and targets are compared with inputs, which is None")
    bounds = bound_risk(loss_array, quantile, failure_probability, threshold)
    if reason := find_loss_ordering(loss_array.reshape(len(loss_array), -1).mean(axis=1), bounds.calibration_count):
        raise ValueError(f"the samples are not in random order: {reason}")
    return RiskCertificate(
        loss="the loss",
        sample_count=len(loss_array),
        failure_probability=failure_probability,
        quantile=quantile,
        hypotheses=list(_HYPOTHESES),
        **asdict(bounds),
    )


def certify_model_risk(
    loss: str,
    hypotheses: Sequence[str],
    losses: ArrayLike | Tensor,
    inputs: Tensor | None = None,
    used_inputs: Sequence[Tensor] = (),
    targets: Tensor | None = None,
) -> RiskResult:
    """Call `certify_risk` for a workflow, which names its `loss` and adds `hypotheses`. Invalid data give a reason."""
    try:
        certificate = certify_risk(losses, inputs, used_inputs=used_inputs, targets=targets)
    except ValueError as error:
        return RiskResult(withheld=str(error))
    update = {"loss": loss, "hypotheses": [*hypotheses, *certificate.hypotheses]}
    return RiskResult(certificate=certificate.model_copy(update=update))


def _validate_losses(losses: Array) -> Array:
    if losses.ndim == 0 or losses.size == 0 or np.iscomplexobj(losses):
        raise ValueError(f"losses must be real with shape (samples, ...), got {losses.dtype} of shape {losses.shape}")
    if not (losses >= 0).all():
        index = np.unravel_index(np.argmin(losses >= 0), losses.shape)
        raise ValueError(f"losses must be at least 0, got {losses[index]} for sample {index[0]}")
    return losses.astype(float)


def _validate_independence(
    sample_count: int,
    inputs: ArrayLike | Tensor,
    used_inputs: Sequence[ArrayLike | Tensor],
    targets: ArrayLike | Tensor | None,
) -> None:
    input_array = convert_to_array("inputs", inputs)
    target_array = None if targets is None else convert_to_array("targets", targets)
    for name, array in (("inputs", input_array), ("targets", target_array)):
        if array is not None and array.shape[:1] != (sample_count,):
            raise ValueError(f"{name} must have {sample_count} samples, as losses has, got the shape {array.shape}")
    used_sets = used_inputs if isinstance(used_inputs, list | tuple) else [used_inputs]
    used_arrays = [convert_to_array("used_inputs", used_set) for used_set in used_sets]
    for array in used_arrays:
        if array.ndim == 0 or math.prod(array.shape[1:]) != input_array[0].size:
            raise ValueError(
                f"each set in used_inputs must have samples of the shape {input_array.shape[1:]}, as inputs has, got "
                f"a set of shape {array.shape}"
            )
    if reason := find_dependence(input_array, used_arrays, target_array):
        raise ValueError(f"the samples are not independent held-out data: {reason}")
