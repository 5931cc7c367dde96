"""Recurrences on arrays. Nothing here knows what a model is."""
