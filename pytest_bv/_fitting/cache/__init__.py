"""The on-disk cache of fits, which tests, xdist workers and later runs share."""
