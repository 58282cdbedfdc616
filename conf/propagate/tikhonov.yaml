name: tikhonov
