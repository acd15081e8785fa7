"""The a priori bounds of the lattice paper for one model and one random field."""
