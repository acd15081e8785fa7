from .adapters.torch_layers import TorchLayers
from .api import check_model, check_subject, compare_models
from .certificates.elliptic import certify_elliptic
from .certificates.heat import certify_heat
from .certificates.risk import RiskCertificate, certify_risk
from .core.error_bounds import ErrorBounds
from .properties.engine.claim import Claim, Extremal, claim
from .properties.engine.evidence import Evidence, Status
from .properties.engine.interface import call
from .properties.engine.known_failures import read_known_failures
from .properties.engine.measurements import Equality, Inequality, checked
from .properties.engine.protocols.declarations import SubjectDeclarations, SupportsConfigured
from .properties.engine.protocols.lattices import SupportsLatticeConv, SupportsLatticeConvBatch, SupportsLatticeLayer
from .properties.engine.protocols.layer_operations import (
    SupportsAutocastLayer,
    SupportsCastLayer,
    SupportsCompileLayer,
    SupportsGetNModes,
    SupportsInputGradient,
    SupportsMoveLayer,
    SupportsSerialization,
    SupportsSetNModes,
    SupportsWeightGradient,
)
from .properties.engine.protocols.layers import (
    LayerFunction,
    SupportsApplyBatch,
    SupportsSpectralLayer,
    SupportsWholeModel,
)
from .properties.engine.protocols.steppers import (
    SupportsForcedHeatSolver,
    SupportsHeatSolver,
    SupportsHeatSolverBatch,
    SupportsPicard,
    SupportsPicardBatch,
)
from .properties.engine.protocols.utilities import (
    SupportsPowerSpectrum,
    SupportsSpectralDerivative,
    SupportsSpectralResample,
)
from .properties.engine.rates import Series
from .properties.engine.run import run_claim
from .properties.registry import CLAIMS, select_claims
from .properties.subjects.builtin import BuiltIn
from .reports.bounds_page import render_bounds_page
from .reports.report import Report, read_report
from .runner.model_targets import ModelTarget
from .runner.reproducers import check_case
from .runner.run import RunInterrupted
from .runner.subject_loader import load_subject
from .testing import parametrize_with_claims

__version__: str

__all__ = [
    "CLAIMS",
    "BuiltIn",
    "Claim",
    "Equality",
    "ErrorBounds",
    "Evidence",
    "Extremal",
    "Inequality",
    "LayerFunction",
    "ModelTarget",
    "Report",
    "RiskCertificate",
    "RunInterrupted",
    "Series",
    "Status",
    "SubjectDeclarations",
    "SupportsApplyBatch",
    "SupportsAutocastLayer",
    "SupportsCastLayer",
    "SupportsCompileLayer",
    "SupportsConfigured",
    "SupportsForcedHeatSolver",
    "SupportsGetNModes",
    "SupportsHeatSolver",
    "SupportsHeatSolverBatch",
    "SupportsInputGradient",
    "SupportsLatticeConv",
    "SupportsLatticeConvBatch",
    "SupportsLatticeLayer",
    "SupportsMoveLayer",
    "SupportsPicard",
    "SupportsPicardBatch",
    "SupportsPowerSpectrum",
    "SupportsSerialization",
    "SupportsSetNModes",
    "SupportsSpectralDerivative",
    "SupportsSpectralLayer",
    "SupportsSpectralResample",
    "SupportsWeightGradient",
    "SupportsWholeModel",
    "TorchLayers",
    "call",
    "certify_elliptic",
    "certify_heat",
    "certify_risk",
    "check_case",
    "check_model",
    "check_subject",
    "checked",
    "claim",
    "compare_models",
    "load_subject",
    "parametrize_with_claims",
    "read_known_failures",
    "read_report",
    "render_bounds_page",
    "run_claim",
    "select_claims",
]
