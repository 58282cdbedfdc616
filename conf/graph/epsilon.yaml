name: epsilon
