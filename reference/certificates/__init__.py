"""The a posteriori error certificates in ball arithmetic, which includes every rounding error."""
