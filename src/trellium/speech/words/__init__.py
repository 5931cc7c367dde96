"""Isolated words: one word, or one fixed phrase, per recording."""
