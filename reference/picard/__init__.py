"""Oracles for u_t = Laplacian(u) + F(u) on [0, 2 pi)^d, and the bounds of the Picard paper."""
