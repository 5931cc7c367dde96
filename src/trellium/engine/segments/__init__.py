"""Semi-Markov recurrences: segments end at any frame in `dense`, at candidates in `lattice`."""
