"""Tools for kernels, the functions that numba compiles. Start with `compiler`, then `lanes`.

A kernel does not allocate, hold the GIL or check bounds. The order of its arithmetic depends only
on the slots of a row's features, so the same rows give the same bits however they were batched.
"""
