"""Validation, indexing, encoding and hashing of users' tables and labels."""
