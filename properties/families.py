"""The headings under which the claims of a topic are listed, in order."""

from enum import StrEnum


class Family(StrEnum):
    """The heading of a built-in claim in the catalogue and in reports."""

    LAWS = "Laws of a spectral layer"
    MODULE_OPERATIONS = "Gradients, saved weights, casts and compilation"
    MODELS = "Whole models"
    CONTINUOUS = "Against the continuous problem"
    DEFINITION = "Against the definition"
    AGREEMENT = "Agreement with the oracles"
    HYPOTHESES = "Hypotheses that the model enforces"
    CONTRACTION = "Contraction and self-mapping"
    TRUNCATION = "Truncation in depth"
    ENTROPY = "Entropy, independent of depth"
    APPROXIMATION = "Implementation error"
    SENSORS = "Initial data and finite sensors"
    GENERALIZATION = "Generalization"
    ROLLOUT = "Rollout error"
    OPERATORS = "Other operators, cutoffs and nonlinearities"
    CONSTRUCTION = "Lattice rules"
    FIELDS = "The random field"
    REGULARITY = "Regularity of the network"
    ELLIPTIC = "The elliptic problem"
    COMBINATORICS = "Stirling and Fubini identities"
    RECONSTRUCTION = "Reconstruction and aliasing"
    RATES = "Rates"
    ERRATA = "Errors in the paper"
    MISPRINTS = "Misprints and constants in the paper"
    REMARKS = "Remarks on the paper"
