"""Identification of the diffusion coefficient and F from data, which determines the regime of the model to train.

`fitting` runs the stages. `windows` selects and denoises the data, `shooting` solves a candidate equation on them,
`gauss_newton` updates its `splines`, and `misfit` rejects data that the result does not explain.
"""
