"""The live review over HTTP: who is asked what, and where the answers go."""
