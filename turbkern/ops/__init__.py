"""One module for each op: its checks, and how it calls its kernels."""
