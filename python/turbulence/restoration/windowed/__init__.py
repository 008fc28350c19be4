"""Video, restored window by window."""
