"""A verification harness for Fourier neural operators.

`check_model`, `compare_models` and `check_subject` run claims and return a `Report`. The models are in
`fnocheck.impl`, the oracles in `fnocheck.reference` and the claims in `fnocheck.properties`. The exported names load on
first use, so importing this package is fast and does not import torch.
"""

import lazy_loader

from .core.random_state import preserve_python_random_state

__version__ = "0.1.0"

_load_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = preserve_python_random_state()(_load_attribute)
