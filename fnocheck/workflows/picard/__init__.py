"""`fnocheck train picard` and `fnocheck plan`."""
