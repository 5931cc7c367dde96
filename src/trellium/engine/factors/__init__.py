"""Exact inference in a chain of slices that is given as a product of small factors."""
