name: extra_trees
