"""Oracles for the lattice FNO, and the sequences of its regularity bounds."""
