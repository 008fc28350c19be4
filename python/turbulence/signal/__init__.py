"""Filters, spectra and colour."""
