"""Losses, decomposition terms, confidence bounds and the allocation of fits.

This package takes and returns NumPy arrays, and has no access to models. Its terms:

point
    A row on which the model is evaluated.
repeat
    A group of fits that together predict every point once, such as the folds of one shuffled
    cross-validation.
spread
    The variance of the predictions over repeats. It understates the model's variance by the
    overlap correction κ when training sets share rows (docs/method.md).
score
    One fit's contribution to a term. An estimate is a mean of scores.
look
    An interim analysis, at which a guard compares the bounds with its limit.
"""
