"""Guard markers, the loop that fits until they are resolved, and the verdicts on limits."""
