"""Label many texts with the backbone on only some of them: a draw, and those in doubt."""
