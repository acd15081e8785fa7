"""Claims about a third-party spectral layer. They treat it as a black box, and never read its weights."""
