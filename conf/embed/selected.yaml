name: selected
