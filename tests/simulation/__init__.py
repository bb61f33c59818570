"""Data generators, reference values and simulations that the tests and the benchmarks share."""
