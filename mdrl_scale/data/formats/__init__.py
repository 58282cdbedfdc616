"""Read each kind of input file, and make every guess about what a file's text means."""
