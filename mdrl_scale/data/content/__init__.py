"""*Content* is a column whose cells are embedded whole, such as texts or images."""
