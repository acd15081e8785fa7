"""Loads a checkpoint of either kind."""

from pathlib import Path

from fnocheck import impl
from fnocheck.impl.training.checkpoint import read_checkpoint, restore_model

from ..run_files import CHECKPOINT, read_checkpoint_config
from .lattice import LatticePredictor
from .picard import PicardPredictor
from .predictor import Predictor


def load_predictor(path: Path, device: str = "cpu") -> Predictor:
    """Load the checkpoint at `path`, or that of the run in the directory `path`. Raise ValueError if it is invalid."""
    path = path / CHECKPOINT if path.is_dir() else path
    if "regime" in read_checkpoint_config(path):
        picard_config, state = read_checkpoint(path, impl.PicardConfig)
        return PicardPredictor(restore_model(picard_config, state).to(device).eval(), picard_config.origin)
    config, state = read_checkpoint(path, impl.LatticeConfig)
    return LatticePredictor(restore_model(config, state).to(device).eval(), config.origin)
