"""How far a result can be trusted: the labels' coverage, and what an audit says of the rest."""
