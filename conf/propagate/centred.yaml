name: centred
