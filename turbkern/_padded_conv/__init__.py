"""The blurs on a GPU. Its routes see only padded planes."""
