"""Claims about the a posteriori and the statistical certificates."""
