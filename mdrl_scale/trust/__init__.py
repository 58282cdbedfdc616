"""Judge how far a result can be trusted: coverage, unknown classes, the audit and acceptance."""
