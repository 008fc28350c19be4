"""The blur's estimate, and deconvolution."""
