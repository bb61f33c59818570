"""The public analyses: experiments that accumulate fits, and the results that they return."""
