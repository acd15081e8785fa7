"""Claims about the Picard paper and its FNO."""
