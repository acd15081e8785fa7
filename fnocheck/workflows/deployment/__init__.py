"""The use of a trained checkpoint: its evaluation, its predictions and its export."""
