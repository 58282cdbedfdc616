"""Numbers, dates, categories and vectors, in a table or a plain matrix."""
