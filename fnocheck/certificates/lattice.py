"""The a priori bounds for the lattice FNO in a checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fnocheck import impl
from fnocheck.core.validation import parse_options
from fnocheck.impl.training.checkpoint import read_checkpoint, restore_model
from fnocheck.properties.studies.lattice.hypotheses import check_hypotheses
from fnocheck.properties.studies.lattice.problem import Problem
from fnocheck.properties.studies.lattice.results import Certificate, FieldCertificate


@dataclass(frozen=True)
class FieldModel:
    """A trained model and the random field for which it is certified.

    Attributes:
        is_training_field: whether the model was trained on that field.
        test_count: the number of generated test samples of its training run, if it had any.
    """

    model: impl.LatticeFNO
    problem: Problem
    is_training_field: bool
    test_count: int | None


def read_field_model(path: Path, overrides: Mapping[str, object]) -> FieldModel:
    """Read a model and the random field that it was trained on, with `overrides` replacing the field's options.

    Raises:
        ValueError: if the model was trained on other data and `overrides` is empty.
    """
    config, state = read_checkpoint(path, impl.LatticeConfig)
    model = restore_model(config, state)
    training_options = config.origin.get("request")
    if not isinstance(training_options, dict):
        training_options = {}
    has_training_field = bool(training_options) and training_options.get("data") is None
    if not has_training_field and not overrides:
        hypotheses = check_hypotheses(model, field=None, is_training_field=False)
        statuses = "; ".join(f"{hypothesis.status}: {hypothesis.statement}" for hypothesis in hypotheses)
        raise ValueError(
            f"{path} was trained on {training_options.get('data') or 'unrecorded data'}, and the bounds do not apply "
            "to arbitrary inputs. To certify it for a random field (22) or (23), specify that field with --eta, "
            f"--field-bound, --omega, --rho or --chebyshev. Hypotheses: {statuses}"
        )
    field_options = {name: value for name, value in training_options.items() if name in Problem.model_fields}
    stored_problem = parse_options(Problem, {**field_options, "dim": model.spectrum.points.dim})
    problem = parse_options(Problem, {**stored_problem.model_dump(), **overrides})
    stored_count = training_options.get("test_samples") if has_training_field else None
    test_count = stored_count if isinstance(stored_count, int) and stored_count > 0 else None
    return FieldModel(model, problem, has_training_field and problem == stored_problem, test_count)


def describe_certificate(certificate: Certificate) -> str:
    """Return the constants, the table of derivatives and the hypotheses as text for the terminal."""
    lines = [
        f"R_l = {', '.join(f'{gain:.4g}' for gain in certificate.gains)}; |P| = {certificate.lifting:.4g}, "
        f"|Q| = {certificate.projection:.4g}, J = {certificate.j:.4g}",
        f"C_L = {certificate.c_l:.4g}, S_L = {certificate.s_l:.4g}, and in x {certificate.s_l_spatial:.4g}",
        f"{'derivative':12}{'measured':>10}{'Theorem 6 or 7':>17}{'Theorem 1 or 3':>17}",
    ]
    for derivative in certificate.derivatives:
        name = " ".join(f"{derivative.variable}{axis + 1}" for axis in derivative.axes)
        lines.append(f"{name:12}{derivative.measured:10.3g}{derivative.sharper:17.3g}{derivative.simpler:17.3g}")
    if certificate.withheld:
        lines.append(f"No bounds in x: {certificate.withheld}.")
    if isinstance(certificate, FieldCertificate):
        options = ", ".join(f"{name} = {value}" for name, value in certificate.field.items() if value is not None)
        lines.append(f"The bounds apply only to the random field with {options}. Hypotheses:")
        lines += [f"  {hypothesis.status:14}{hypothesis.statement}" for hypothesis in certificate.hypotheses]
    return "\n".join(lines)
