"""Show a job and its results: in the terminal, on a page and in W&B."""
