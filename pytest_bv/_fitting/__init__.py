"""Runs a `Task` and returns its `Fit`. This package knows nothing of losses or verdicts."""
