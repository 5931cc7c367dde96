"""The trellis: states by frames, for HMMs of any topology."""
