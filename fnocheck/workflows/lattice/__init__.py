"""`fnocheck train lattice`, `fnocheck reproduce` and `fnocheck lattice build`."""
