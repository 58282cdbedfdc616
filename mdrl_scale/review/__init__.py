"""What the user should look at next: rows worth a label, and labels that may be wrong."""
