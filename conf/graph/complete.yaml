name: complete
