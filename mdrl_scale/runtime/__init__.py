"""What a job runs in: its device and ranks, its stage files, its clock and its memory."""
