"""The distribution-free risk certificate of a Picard FNO."""

import numpy as np
import torch
from torch import Tensor

from fnocheck import impl
from fnocheck.certificates.risk import RiskResult, certify_model_risk
from fnocheck.impl.certificates.independence import find_dependence
from fnocheck.impl.picard.samples import compute_chunked_losses

from .datasets import Dataset, HeldOutSet

_LOSS = "the mean squared error at the queries of one trajectory"
_GENERATED_HYPOTHESES = ("the inputs are draws of the Gaussian process; the states of a rollout are not covered",)
_FILE_HYPOTHESES = (
    "the file is assumed to hold independent trajectories; no duplicate, lattice or overlapping window was detected",
    "an input is a random window of a trajectory whose values lie within the limits that the training data set",
)


def select_held_out_set(
    trajectory_indices: Tensor, has_set_radius: bool, inputs: Tensor, targets: Tensor | None = None
) -> HeldOutSet:
    """Select the first test sample of each trajectory, given the trajectory of each.

    `has_set_radius` says whether the largest magnitude, which is the model's R, is in the test data alone.
    `inputs`, (trajectories, *grid), and `targets`, (trajectories, times, *grid), are those of the whole file.
    """
    first_indices = np.unique(trajectory_indices.numpy(), return_index=True)[1]
    dependence = find_dependence(inputs.numpy(), (), None if targets is None else targets.numpy())
    if has_set_radius:
        dependence = dependence or "the test data exceed the training data in magnitude, so they chose the model's R"
    return HeldOutSet(indices=sorted(first_indices.tolist()), dependence=dependence)


def certify_test_risk(model: impl.PicardFNO, dataset: Dataset, is_generated: bool) -> RiskResult:
    """Certify `model` on one test sample from each independent trajectory."""
    if is_generated:
        return certify_model_risk(_LOSS, _GENERATED_HYPOTHESES, compute_chunked_losses(model, dataset.test))
    if dataset.held_out is None:
        return RiskResult(withheld="the run does not record which test samples are windows of one trajectory")
    if dataset.held_out.dependence:
        return RiskResult(
            withheld=f"the test trajectories are not independent held-out data: {dataset.held_out.dependence}"
        )
    losses = compute_chunked_losses(model, dataset.test[torch.tensor(dataset.held_out.indices)])
    return certify_model_risk(_LOSS, _FILE_HYPOTHESES, losses)
