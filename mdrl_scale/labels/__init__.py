"""What the given labels are worth: copies, wild values, and answers that follow their rows."""
