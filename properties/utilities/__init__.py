"""The claims about spectral utilities: resampling, derivatives and power spectra."""
