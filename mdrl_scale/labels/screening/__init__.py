"""Find the labels that should not teach: copies, and wild values (gross outliers)."""
