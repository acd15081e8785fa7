"""The command `lattice certify`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from . import options


@click.command("certify")
@click.argument("checkpoint", type=options.FILE)
@options.add_field_options
@click.option(
    "--risk-samples",
    type=click.IntRange(1, 2**20),
    metavar="N",
    help="The number of independent draws that bound the risk.  [default: the run's test samples, at most 1024]",
)
@options.as_json
def certify_model(checkpoint: Path, risk_samples: int | None, as_json: bool, **field_options: Any) -> None:
    """Bound a trained model's derivatives by Theorems 1, 3, 6 and 7, and its risk from independent samples.

    The random field is the one that the model was trained on, modified by the options. For a model that was trained
    on a file, the options must specify it.
    """
    from fnocheck.certificates.lattice import describe_certificate, read_field_model
    from fnocheck.properties.studies.lattice.certificate import certify
    from fnocheck.workflows.lattice.risk import MAX_DEFAULT_SAMPLE_COUNT, certify_field_risk

    stored = read_field_model(checkpoint, options.get_explicit_options(field_options))
    certificate = certify(stored.model, stored.problem, is_training_field=stored.is_training_field)
    default_count = min(stored.test_count or MAX_DEFAULT_SAMPLE_COUNT, MAX_DEFAULT_SAMPLE_COUNT)
    risk = certify_field_risk(stored.model.float(), stored.problem, risk_samples or default_count)
    if as_json:
        click.echo(json.dumps(certificate.model_dump() | {"held_out_risk": json.loads(risk.model_dump_json())}))
    else:
        click.echo(f"{describe_certificate(certificate)}\n{risk}")
    is_bounded = all(derivative.measured <= derivative.sharper * (1 + 1e-9) for derivative in certificate.derivatives)
    sys.exit(0 if is_bounded else 1)
