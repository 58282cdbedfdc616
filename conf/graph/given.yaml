name: given
