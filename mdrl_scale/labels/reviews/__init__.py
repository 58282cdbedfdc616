"""Keep the answers to a review with their rows, and with their run."""
