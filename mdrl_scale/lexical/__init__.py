"""Read texts with no network: by their words, character n-grams and tokens."""
