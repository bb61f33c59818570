"""Validation of a call's options and data, and their conversion to an experiment's inputs."""
