"""Claims about the lattice paper and its FNO."""
