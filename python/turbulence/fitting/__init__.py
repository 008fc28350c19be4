"""What the methods share: registration, deconvolution and the parts of a fit."""
