"""Assignments by which mypy verifies that the bundled subjects implement their Protocols. Nothing runs this file."""

from my_layer import Mine

import fnocheck
from fnocheck.adapters.exponax import Exponax
from fnocheck.adapters.module_layer import ModuleLayer
from fnocheck.adapters.neuraloperator import NeuralOperator
from fnocheck.adapters.pypde import PyPDE
from fnocheck.adapters.torchfsm import TorchFSM
from fnocheck.core.arrays import Array
from fnocheck.properties.mutants.baseline_subjects import binned, direct, marching, shifted

SPECTRAL_LAYERS: list[type[fnocheck.SupportsSpectralLayer]] = [
    Mine,
    NeuralOperator,
    fnocheck.BuiltIn,
    fnocheck.TorchLayers,
    direct.Subject,
]
WHOLE_MODELS: list[type[fnocheck.SupportsWholeModel]] = [NeuralOperator, fnocheck.BuiltIn, shifted.Subject]
BATCHED_LAYER: type[fnocheck.SupportsApplyBatch] = ModuleLayer

INPUT_GRADIENT: type[fnocheck.SupportsInputGradient] = fnocheck.TorchLayers
WEIGHT_GRADIENT: type[fnocheck.SupportsWeightGradient] = fnocheck.TorchLayers
SERIALIZATION: type[fnocheck.SupportsSerialization] = fnocheck.TorchLayers
CAST: type[fnocheck.SupportsCastLayer] = fnocheck.TorchLayers
MOVE: type[fnocheck.SupportsMoveLayer] = fnocheck.TorchLayers
COMPILE: type[fnocheck.SupportsCompileLayer] = fnocheck.TorchLayers
AUTOCAST: type[fnocheck.SupportsAutocastLayer] = fnocheck.TorchLayers
MODE_COUNT_SETTER: type[fnocheck.SupportsSetNModes] = NeuralOperator
MODE_COUNT_GETTER: type[fnocheck.SupportsGetNModes] = NeuralOperator

LATTICE_CONVOLUTIONS: list[type[fnocheck.SupportsLatticeConv]] = [fnocheck.BuiltIn, binned.Subject, direct.Subject]
LATTICE_CONVOLUTION_BATCH: type[fnocheck.SupportsLatticeConvBatch] = binned.Subject
LATTICE_LAYERS: list[type[fnocheck.SupportsLatticeLayer]] = [fnocheck.BuiltIn, binned.Subject]

HEAT_SOLVERS: list[type[fnocheck.SupportsHeatSolver]] = [PyPDE, TorchFSM, fnocheck.BuiltIn, marching.Subject]
HEAT_SOLVER_BATCHES: list[type[fnocheck.SupportsHeatSolverBatch]] = [TorchFSM, marching.Subject]
PICARD_MODELS: list[type[fnocheck.SupportsPicard]] = [fnocheck.BuiltIn, marching.Subject]
PICARD_BATCHES: list[type[fnocheck.SupportsPicardBatch]] = [fnocheck.BuiltIn, marching.Subject]
FORCED_SOLVERS: list[type[fnocheck.SupportsForcedHeatSolver]] = [PyPDE, fnocheck.BuiltIn]

RESAMPLERS: list[type[fnocheck.SupportsSpectralResample]] = [Exponax, NeuralOperator, fnocheck.BuiltIn]
DERIVATIVES: list[type[fnocheck.SupportsSpectralDerivative]] = [Exponax, NeuralOperator, TorchFSM, fnocheck.BuiltIn]
POWER_SPECTRA: list[type[fnocheck.SupportsPowerSpectrum]] = [Exponax, NeuralOperator]

CONFIGURABLE: list[type[fnocheck.SupportsConfigured]] = [TorchFSM, fnocheck.BuiltIn, fnocheck.TorchLayers]


# mypy must reject the rest. In strict mode it reports an ignore comment that suppresses no error.
class SolverWithoutReaction(fnocheck.SubjectDeclarations):
    time_order = "second"  # type: ignore[assignment]

    def heat_solver(self, u0: Array, T: float, steps: int) -> Array:
        return u0


WRONG_SIGNATURE: type[fnocheck.SupportsHeatSolver] = SolverWithoutReaction  # type: ignore[assignment]
MISSING_METHOD: type[fnocheck.SupportsPicard] = PyPDE  # type: ignore[assignment]
