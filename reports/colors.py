"""The colors of the plots."""

DATA_COLOR = "#2f7ed8"
THEORY_COLOR = "#d9822b"
