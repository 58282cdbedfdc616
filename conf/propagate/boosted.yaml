name: boosted
