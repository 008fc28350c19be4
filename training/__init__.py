"""What makes the weights that ship in the package: `make weights`."""
