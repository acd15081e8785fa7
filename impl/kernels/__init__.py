"""Matrix products, CPU kernels, CUDA graphs and execution modes. No other package may use a private torch API."""
