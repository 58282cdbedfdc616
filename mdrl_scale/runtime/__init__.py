"""What a job runs in: its device and ranks, the stage cache, its limits and its preflight."""
