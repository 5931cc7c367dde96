"""Semi-Markov recurrences: `dense` lets a segment end at any frame, `lattice` only at candidates."""
