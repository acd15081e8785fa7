"""The claims, the engine that runs them, and the subjects and mutants that they run on.

The exported names load on first use, so that `fnocheck --help` does not import the claims.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
