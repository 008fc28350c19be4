"""Steady, sharp video: ConVRT as published, and the steadying that supervises it or takes its place."""
