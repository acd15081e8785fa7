"""The claims about a whole model, which need no adapter written by its user."""
