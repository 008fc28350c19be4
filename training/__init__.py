"""What makes the weights that ship in the package. Run each `train_` module from the repository's root."""
