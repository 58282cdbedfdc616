name: prior
