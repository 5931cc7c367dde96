"""Compiled kernels and portable vectors: the only package that touches Numba or LLVM."""
