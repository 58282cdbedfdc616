"""A regular package, as ppi-python installs one of this name, which would hide a namespace."""
