"""The files that labelling tools export: Label Studio, doccano and Prodigy."""
