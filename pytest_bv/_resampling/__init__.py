"""Selection of the rows that each fit trains on and the rows that it predicts."""
