"""What the given labels are worth: which are copies, and which values are wild."""
