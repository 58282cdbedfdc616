"""Write a job's results: tables as Parquet and CSV, and the exported embedding and graph."""
