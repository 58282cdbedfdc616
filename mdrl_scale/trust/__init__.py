"""How far a result can be trusted: coverage, the audit, acceptance and unknown classes."""
