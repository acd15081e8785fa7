"""Bounds that hold for one model or one prediction."""
