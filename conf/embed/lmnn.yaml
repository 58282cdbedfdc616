name: lmnn
