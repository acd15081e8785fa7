"""Computations that apply the bounds of `fnocheck.reference` to a model of `fnocheck.impl`."""
