"""The index on the CPU: regions are cut into cells, which numba kernels scan."""
