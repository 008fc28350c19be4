"""Many frames -> one: stacking with robust weights for a still, and the fusion network for video."""
