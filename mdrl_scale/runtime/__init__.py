"""What a stage runs in: the `Job`, its clock, and its limits of memory and CPUs."""
