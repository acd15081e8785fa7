"""Subjects: what the claims are about. NumPy arrays go in and come out."""
