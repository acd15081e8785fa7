"""The distribution-free risk certificate of a lattice FNO."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fnocheck import impl
from fnocheck.certificates.risk import RiskResult, certify_model_risk
from fnocheck.core.arrays import Array
from fnocheck.impl.certificates.independence import find_dependence
from fnocheck.impl.lattice.training import iterate_squared_norms
from fnocheck.properties.studies.lattice.problem import Problem

from .datasets import Pairs, Split
from .file_data import FileSplits
from .generated_data import evaluate_test_pairs, solve_fields

MAX_DEFAULT_SAMPLE_COUNT = 1024

_CHUNK_POINT_COUNT = 2**17
_MAX_COMPARED_VALUES = 2**24
_SEED_STREAM = 0x7269736B


def certify_field_risk(model: impl.LatticeFNO, problem: Problem, sample_count: int) -> RiskResult:
    """Certify `model` on independent draws of the random field. The test data do not qualify: they form a lattice."""
    if not model.spectrum.complex_data or (model.channels_in, len(model.projection.matrices[-1])) != (1, 1):
        return RiskResult(withheld="the elliptic problem needs a model with one complex input and one complex output")
    field = problem.create_field()
    random = np.random.default_rng([_SEED_STREAM, problem.data_seed])
    parameters = random.random((sample_count, len(field.beta)))
    device = next(model.parameters()).device
    losses = []
    try:
        for chunk in torch.from_numpy(parameters).split(
            max(1, _CHUNK_POINT_COUNT // max(1024, model.spectrum.points.size))
        ):
            a, u = solve_fields(problem, field.coefficients(chunk), device)
            pairs = evaluate_test_pairs(problem, a, u, model.spectrum.points)
            losses.append(_compute_losses(model, pairs))
    except ValueError as error:
        return RiskResult(withheld=f"the model cannot be evaluated on independent draws of the field: {error}")
    return certify_model_risk(
        "the squared relative error against the Galerkin solution, at the test points",
        ["the inputs are the random field with independent uniform y, drawn for this certificate"],
        np.concatenate(losses),
    )


def certify_file_risk(splits: FileSplits, errors: Tensor, norms: Tensor) -> RiskResult:
    """Certify the test samples of a file, unless they are dependent or occur in another split.

    `errors` and `norms` are the result of `compute_pair_norms`. The loss of a trajectory is the mean of its pairs.
    """
    test = splits[Split.TEST]
    pairs = test.pairs
    if pairs is splits[Split.TRAINING].pairs and pairs.sample_count < len(Split):
        return RiskResult(withheld="the test pairs continue the trajectories of the training pairs")
    if not bool(norms.all()):
        return RiskResult(withheld="in a test sample, u is 0 everywhere, so the relative error is undefined")
    first_pairs = {
        split: replace(subset, indices=subset.indices[subset.indices % subset.pairs.pairs_per_sample == 0])
        for split, subset in splits.items()
        if subset.points == test.points
    }
    if sum(map(len, first_pairs.values())) * pairs.values_per_pair > _MAX_COMPARED_VALUES:
        return RiskResult(withheld=f"the test for duplicate samples is limited to {_MAX_COMPARED_VALUES} values")
    file_inputs, file_targets = pairs.read(torch.arange(pairs.sample_count) * pairs.pairs_per_sample)
    if reason := find_dependence(file_inputs.numpy(), (), file_targets.numpy()):
        return RiskResult(withheld=f"the samples of the file are not independent: {reason}")
    a, u = first_pairs.pop(Split.TEST).read()
    losses = (errors / norms).square().nan_to_num(nan=torch.inf, posinf=torch.inf)
    return certify_model_risk(
        "the squared relative error of a sample" + (", averaged over its times" if pairs.pairs_per_sample > 1 else ""),
        ["the file is assumed to hold independent samples; no duplicate, lattice or window was detected"],
        losses.view(len(a), -1).mean(dim=1),
        a,
        [subset.read()[0] for subset in first_pairs.values() if len(subset)],
        u,
    )


def _compute_losses(model: impl.LatticeFNO, pairs: Pairs) -> Array:
    """Return the squared relative error of each sample. That of an output which is not finite is infinite."""
    chunks = iterate_squared_norms(model, **vars(pairs))
    losses = torch.cat([errors.double() / norms for errors, norms in chunks])
    return losses.nan_to_num(nan=torch.inf, posinf=torch.inf).cpu().numpy()
