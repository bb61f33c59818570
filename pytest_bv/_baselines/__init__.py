"""Baselines: their file format, recording a measurement, and comparing with a recording."""
