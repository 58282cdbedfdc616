name: spreading
