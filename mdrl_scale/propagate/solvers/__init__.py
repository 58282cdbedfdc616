"""One file a family of methods. Each function takes a `Problem` and returns a `Solution`."""
