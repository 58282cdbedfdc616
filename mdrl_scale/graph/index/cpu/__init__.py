"""The index on the CPU: regions are cut into cells, which numba kernels scan.

It is kept in place of faiss for its speed. At a recall of 0.97 on a million rows of 32 columns,
it takes 8.8 s, faiss's inverted lists 31 s and its HNSW 41 s (`python -m benchmarks.graphs`).
"""
