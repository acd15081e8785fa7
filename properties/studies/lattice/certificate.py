"""The bounds of Theorems 1, 3, 6 and 7 from a model's weights, compared with its measured derivatives."""

import copy
from fractions import Fraction

import torch
from torch import Tensor

from fnocheck import impl
from fnocheck.impl.arguments import validate_choice, validate_integer
from fnocheck.reference.lattice.activations import GROWTH_CONSTANTS
from fnocheck.reference.lattice.fields import compute_j
from fnocheck.reference.lattice.regularity import Norms

from .hypotheses import check_hypotheses
from .problem import Problem
from .results import Derivative, FieldCertificate, Hypothesis

MAX_POINTS = 2**20
"""The limit on the model's points, which is also the limit of `fnocheck train lattice` for generated data."""

_SAMPLE_COUNT = 4
_SPATIAL_POINT_COUNT = 512

_PARAMETRIC_AXES = ((0,), (1,), (0, 0), (0, 1), (0, 0, 0))
"""The derivatives in y that are measured, each as the indices of its variables."""


def certify(
    model: impl.LatticeFNO, problem: Problem | None = None, *, is_training_field: bool = False
) -> FieldCertificate:
    """Bound the derivatives of a lattice FNO on a random field, and measure them at four random parameter vectors y.

    Every input channel receives the field, or its real part if the model is for real data.

    Parameters:
        model: the model. It is not modified.
        problem: defines the random field. The default is the paper's, in the dimension of the model.
        is_training_field: whether the model was trained on samples of that field.

    Returns:
        The certificate. Each of its `derivatives` has the `measured` maximum, the `sharper` bound of Theorem 6 or 7
        and the `simpler` bound of Theorem 1 or 3. If the bounds in x do not apply, `withheld` gives the reason.

    Raises:
        ValueError: if the activation is ReLU or quadratic, the field has another dimension than the model, or the
            model has more than 2^20 points.

    Examples:
        >>> from fnocheck import impl
        >>> from fnocheck.properties.studies.lattice.certificate import certify
        >>> model = impl.LatticeFNO(impl.hyperbolic_cross(1, 9), impl.Grid([16]), widths=(1, 1))
        >>> derivative = certify(model).derivatives[0]
        >>> derivative.measured <= derivative.sharper <= derivative.simpler
        True
    """
    points = model.spectrum.points
    problem = problem or Problem(dim=points.dim)
    validate_choice(
        "the model's activation, which must be smooth with bounded derivatives,", model.activation, GROWTH_CONSTANTS
    )
    if problem.dim != points.dim:
        raise ValueError(f"problem.dim must equal the model's dimension {points.dim}, got {problem.dim}")
    validate_integer("the number of the model's points", points.size, 1, MAX_POINTS)
    model = copy.deepcopy(model).to("cpu", torch.float64).requires_grad_(False)
    field = problem.create_field()
    beta = [Fraction(value) for value in field.beta]
    j = float(compute_j(field.modes.tolist(), beta, problem.omega))
    weight_norms = impl.compute_weight_norms(model, j, abs(1 - model.units.centre) + float(sum(beta)))
    norms = Norms(
        model.activation,
        Fraction(weight_norms.lifting),
        tuple(map(Fraction, weight_norms.gains)),
        Fraction(weight_norms.projection),
        Fraction(weight_norms.c),
        Fraction(weight_norms.size),
    )
    generator = torch.Generator().manual_seed(0)
    y = torch.rand(_SAMPLE_COUNT, len(beta), generator=generator, dtype=torch.float64)
    x = torch.rand(_SPATIAL_POINT_COUNT, points.dim, generator=generator, dtype=torch.float64)

    def convert_input(values: Tensor) -> Tensor:
        values = values if model.spectrum.complex_data else values.real
        return values.expand(-1, model.channels_in, *values.shape[2:])

    def predict_for_y(parameters: Tensor) -> Tensor:
        return model.forward(convert_input(field(parameters, points)))

    def predict_at_x(coordinates: Tensor) -> Tensor:
        return model.forward(convert_input(field(y, points)), at=coordinates, a_at=convert_input(field(y, coordinates)))

    derivatives = [
        Derivative(
            variable="y",
            axes=axes,
            measured=float(impl.compute_derivative(predict_for_y, y, axes).abs().max()),
            sharper=norms.compute_theorem_6_bound(axes, beta, problem.chebyshev),
            simpler=norms.compute_theorem_1_bound(axes, beta, problem.chebyshev),
        )
        for axes in _PARAMETRIC_AXES
    ]
    hypotheses = check_hypotheses(model, field, is_training_field)
    spatial_violation = _describe_spatial_violation(hypotheses)
    if spatial_violation is None:
        derivatives += [
            Derivative(
                variable="x",
                axes=axes,
                measured=float(impl.compute_derivative(predict_at_x, x, axes).abs().max()),
                sharper=norms.compute_theorem_7_bound(len(axes)),
                simpler=norms.compute_theorem_3_bound(len(axes)),
            )
            for axes in _list_spatial_axes(problem)
        ]
    return FieldCertificate(
        gains=weight_norms.gains,
        lifting=weight_norms.lifting,
        projection=weight_norms.projection,
        c_l=float(norms.constant),
        s_l=float(norms.growth.total),
        s_l_spatial=float(1 + norms.growth.b),
        j=j,
        derivatives=derivatives,
        withheld=spatial_violation,
        field=problem.model_dump(mode="json", exclude={"data_seed"}),
        hypotheses=hypotheses,
    )


def _list_spatial_axes(problem: Problem) -> list[tuple[int, ...]]:
    """Return the derivatives in x to measure. None has an order above omega in one variable."""
    axes: list[tuple[int, ...]] = [(axis,) for axis in range(min(problem.dim, 4))]
    if problem.dim > 1:
        axes.append((0, 1))
    if problem.omega > 1:
        axes.append((0, 0))
    return axes


def _describe_spatial_violation(hypotheses: list[Hypothesis]) -> str | None:
    """Return the reason why Theorems 3 and 7 do not apply, or None if they apply."""
    holds = {hypothesis.name: hypothesis.holds for hypothesis in hypotheses}
    if not holds["embedding"]:
        return "the coordinates in the embedding jump on the torus"
    if not holds["aliasing"]:
        return "the model's points alias its modes with the field's"
    return None
