"""Read labels as people write them: as classes, as tags or as numbers."""
