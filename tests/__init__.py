"""A regular package, so that a `tests` package that some library installs cannot shadow it."""
