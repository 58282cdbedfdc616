"""Learn from hints: class names and weak labels, which teach but never judge."""
