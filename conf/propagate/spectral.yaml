name: spectral
