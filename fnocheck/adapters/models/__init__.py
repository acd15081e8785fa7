"""Adapters that present a whole model and an example of its input as a subject of the claims `model.*`."""
