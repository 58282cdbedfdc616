"""One file a family of solvers. Each function takes a `Problem` and returns a `Solution`."""
