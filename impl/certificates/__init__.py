"""The kernels of the a posteriori and the statistical certificates."""

from . import elliptic, heat, independence, risk

__all__ = ["elliptic", "heat", "independence", "risk"]
