name: mincut
