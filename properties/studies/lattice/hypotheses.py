"""The hypotheses of Theorems 1, 3, 6 and 7, checked for a model and a random field."""

import torch

from fnocheck import impl
from fnocheck.reference.lattice.activations import GROWTH_CONSTANTS

from .results import Hypothesis


def check_hypotheses(
    model: impl.LatticeFNO, field: impl.RandomField | None, is_training_field: bool
) -> list[Hypothesis]:
    """Return each hypothesis with its status. Without a `field`, those about the input are not verified."""
    is_alias_free = None
    if field is not None:
        modes = torch.cat([model.spectrum.modes, field.modes]).unique(dim=0)
        is_alias_free = impl.find_collision(modes, model.spectrum.points) is None
    return [
        Hypothesis(
            name="activation",
            statement=f"the activation ({model.activation}) is smooth, with the derivative bounds (40)",
            holds=model.activation in GROWTH_CONSTANTS,
        ),
        Hypothesis(
            name="weights",
            statement="the weights have finite norms R_l in (39)",
            holds=all(bool(weight.isfinite().all()) for weight in model.parameters()),
        ),
        Hypothesis(
            name="input",
            statement="the model's inputs are samples of the random field (22) or (23)",
            holds=True if is_training_field else None,
        ),
        Hypothesis(
            name="embedding",
            statement=f"for the bounds in x, the embedding ({model.embedding}) is smooth on the torus",
            holds=model.embedding != "coordinates",
        ),
        Hypothesis(
            name="aliasing",
            statement="for the bounds in x, the points reconstruct the modes of the model and the field",
            holds=is_alias_free,
        ),
    ]
