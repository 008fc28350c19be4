"""TMFS: one sharp image, fitted to every frame of a still scene through the tilt-then-blur model."""
