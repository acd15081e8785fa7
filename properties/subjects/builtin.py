"""fnocheck's own models as a subject."""

from .certificates import CertificateSubject
from .execution_modes import ExecutionModeSubject
from .heat_certificates import HeatCertificateSubject
from .lattice_arguments import LatticeArgumentSubject
from .lattice_grid import GridModelSubject
from .lattice_jets import LatticeJetSubject
from .lattice_learning import LatticeLearningSubject
from .layers import LayerSubject
from .optimisation import OptimisationSubject
from .picard_arguments import ArgumentSubject
from .picard_fit_stages import FitStageSubject
from .picard_identification import IdentificationSubject
from .products import ProductSubject
from .utilities import UtilitySubject


class BuiltIn(
    IdentificationSubject,
    OptimisationSubject,
    FitStageSubject,
    ArgumentSubject,
    ProductSubject,
    CertificateSubject,
    HeatCertificateSubject,
    ExecutionModeSubject,
    GridModelSubject,
    LatticeJetSubject,
    LatticeLearningSubject,
    LatticeArgumentSubject,
    LayerSubject,
    UtilitySubject,
):
    """The subject that runs the models and solvers of `fnocheck.impl`, in one dtype and on one device.

    Parameters:
        dtype: "float32" or "float64".
        device: "cpu", "cuda" or "cuda:N".

    Examples:
        >>> from fnocheck import CLAIMS, BuiltIn, run_claim
        >>> print(run_claim(CLAIMS["lattice.points"], BuiltIn("float32", "cpu")).status)
        pass
    """
