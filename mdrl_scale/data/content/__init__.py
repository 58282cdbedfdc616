"""*Content* is a column of texts or images, which a backbone turns into features."""
