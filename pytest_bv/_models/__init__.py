"""Copy, seed, fit and query the user's model, and check it for knowledge from outside."""
