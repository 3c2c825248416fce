"""Your own kernels and operators."""
