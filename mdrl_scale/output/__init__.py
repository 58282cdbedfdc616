"""Write the tables of results as Parquet and CSV."""
