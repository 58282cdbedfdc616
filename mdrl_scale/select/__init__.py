"""Choose what to run: candidates, their cross-validation, and the ensemble of the best."""
