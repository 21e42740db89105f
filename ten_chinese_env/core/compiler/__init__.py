"""A quicker way through numba's compiler, for programs made of many small functions.

Nothing here changes what a kernel computes. It leans on classes that numba does not promise to
keep, so `jit.py` uses it only with the versions of numba that it was tested on.
"""
