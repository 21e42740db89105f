"""The compiled game. Internal: kernels trust their arguments, and their callers check them."""
