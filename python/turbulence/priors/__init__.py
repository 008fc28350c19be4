"""Pretrained networks that judge or enhance pictures. Each is loaded on first use."""
