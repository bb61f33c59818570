"""Statistical tests for duplicate rows, and for dependence between neighbouring rows."""
