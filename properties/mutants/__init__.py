"""Mutants, which have an injected fault that the claims must detect, and controls, which are correct and must pass."""

from . import (
    certificates,
    controls,
    grid_model,
    heat_certificates,
    lattice,
    lattice_paths,
    lattice_theory,
    layer_designs,
    layers,
    learning,
    model_laws,
    model_operators,
    model_pairs,
    operators,
    picard,
    picard_identification,
    picard_paths,
    stepper_terms,
    steppers,
    utilities,
)
from .source_mutant import SourceMutant
from .subject_mutant import SubjectMutant

Mutant = SourceMutant | SubjectMutant

MUTANTS: dict[str, Mutant] = {
    mutant.id: mutant
    for module in (
        layers,
        layer_designs,
        steppers,
        stepper_terms,
        utilities,
        picard,
        operators,
        learning,
        picard_identification,
        picard_paths,
        lattice,
        lattice_theory,
        lattice_paths,
        grid_model,
        certificates,
        heat_certificates,
        model_laws,
        model_operators,
        model_pairs,
    )
    for mutant in module.MUTANTS
}
CONTROLS: dict[str, Mutant] = {
    control.id: control
    for module in (
        controls,
        model_laws,
        model_operators,
        model_pairs,
        layers,
        layer_designs,
        steppers,
        stepper_terms,
        utilities,
    )
    for control in module.CONTROLS
}
