name: density
