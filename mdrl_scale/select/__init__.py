"""Cross-validate the candidates, and blend the best. `trial.py` leads through the rest."""
