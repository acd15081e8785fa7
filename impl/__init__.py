"""The torch library: the Picard FNO and the lattice FNO, with their solvers, lattice constructions and trainer.

Its modules import each other only relatively, so that a mutant can load a private copy of the package. The only other
module of fnocheck that it imports is `fnocheck.output`.
"""

from . import certificates as certificates
from .data.vector_files import read_vector, write_vector
from .lattice.cbc import cbc
from .lattice.convolution import SpectralConvolution
from .lattice.derivatives import compute_derivative
from .lattice.domain import GridDomain, Symmetry
from .lattice.elliptic import EllipticSolver, forcing
from .lattice.fields import RandomField, evaluate
from .lattice.grid_model import GridFNO
from .lattice.index_sets import box, hyperbolic_cross
from .lattice.model import LatticeFNO, Units
from .lattice.norms import compute_weight_norms
from .lattice.points import AliasingError, Grid, Lattice, find_collision
from .lattice.search import find_greedy_lattice, find_reconstructing_lattice
from .lattice.training import LatticeConfig, compute_relative_error, lattice_trainer, load_lattice
from .lattice.weights import Weights, pod_weights, product_weights, spatial_weights, spod_weights
from .picard.basis import Basis
from .picard.constants import lipschitz_constant, semigroup_norm
from .picard.identification.fitting import identify_equation
from .picard.model import ClippingWarning, PicardFNO
from .picard.nonlinearity import LipschitzReLU
from .picard.operators import Interval, Rectangle, Torus
from .picard.rademacher import rademacher_suprema
from .picard.reactions import Varying, allen_cahn, fisher_kpp, polynomial, power
from .picard.regime import Regime
from .picard.samples import Samples, risk
from .picard.sensors import ObservedFNO, Sensors, regular_sensors, scattered_points
from .picard.sobolev import GaussianProcess, SobolevBall
from .picard.solver import evolve, integrate
from .picard.training import PicardConfig, load_picard, picard_trainer
from .training.schedule import Schedule
from .training.trainer import Trainer

__all__ = [
    "AliasingError",
    "Basis",
    "ClippingWarning",
    "EllipticSolver",
    "GaussianProcess",
    "Grid",
    "GridDomain",
    "GridFNO",
    "Interval",
    "Lattice",
    "LatticeConfig",
    "LatticeFNO",
    "LipschitzReLU",
    "ObservedFNO",
    "PicardConfig",
    "PicardFNO",
    "RandomField",
    "Rectangle",
    "Regime",
    "Samples",
    "Schedule",
    "Sensors",
    "SobolevBall",
    "SpectralConvolution",
    "Symmetry",
    "Torus",
    "Trainer",
    "Units",
    "Varying",
    "Weights",
    "allen_cahn",
    "box",
    "cbc",
    "compute_derivative",
    "compute_relative_error",
    "compute_weight_norms",
    "evaluate",
    "evolve",
    "find_collision",
    "find_greedy_lattice",
    "find_reconstructing_lattice",
    "fisher_kpp",
    "forcing",
    "hyperbolic_cross",
    "identify_equation",
    "integrate",
    "lattice_trainer",
    "lipschitz_constant",
    "load_lattice",
    "load_picard",
    "picard_trainer",
    "pod_weights",
    "polynomial",
    "power",
    "product_weights",
    "rademacher_suprema",
    "read_vector",
    "regular_sensors",
    "risk",
    "scattered_points",
    "semigroup_norm",
    "spatial_weights",
    "spod_weights",
    "write_vector",
]
