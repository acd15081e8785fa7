"""Training, planning and reproduction: the workflows that run a model, with their plots and summaries."""
