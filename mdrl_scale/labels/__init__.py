"""The labels: how they are read, what they are worth, and `Labels`, the value that holds them."""
