"""Read from and write to fsspec addresses, such as buckets."""
