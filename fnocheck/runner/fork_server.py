"""The first module that the fork server imports. No other process may import it.

The server only imports modules, and collections of their objects would take a sixth of that time. Each worker enables
the garbage collector again.
"""

import atexit
import gc
import os

gc.disable()

# The interpreter's finalisation would keep the caller's output pipes open for most of a second. Without its final
# collections, Triton would report its objects as leaked. multiprocessing removes this handler in each worker.
atexit.register(os._exit, 0)
