"""Results as plain records, and their rendering as terminal text, plots and report files."""
