"""Detect knowledge that reaches a fit from outside its training set."""
