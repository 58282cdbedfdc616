name: thesis
