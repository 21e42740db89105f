"""The two networks as compiled CPU code, with the results and gradients of their torch modules.

They are too small for torch to be quick: most of its time goes on moving activations through
memory, and on multiplying by zero. These kernels take a few rows through all the layers while they
are in the cache, and skip the zeros, which are most of the inputs.
"""
