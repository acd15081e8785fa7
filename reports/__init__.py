"""Formats results as JSON, HTML, Markdown, JUnit XML and terminal output. This package contains no mathematics.

The exported names load on first use, so that the page of a certificate does not import the engine of the claims.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
