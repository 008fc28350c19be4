"""Imaging through Kolmogorov turbulence: its statistics, its PSFs and the tilt-then-blur model."""
