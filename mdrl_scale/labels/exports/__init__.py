"""Read the files that labelling tools export: Label Studio, doccano and Prodigy."""
