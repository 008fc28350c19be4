"""Splitting a large picture into pieces of bounded size, and joining their results."""
