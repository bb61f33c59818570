"""Long-running measurements, each run as ``python -m benchmarks.NAME``.

With ``--save``, a benchmark writes its tables to results/NAME.md.
docs/benchmarks.md summarizes them.
"""
