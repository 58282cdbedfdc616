from benchmarks.papers import thesis
from mdrl_scale.data.generators import circles


def test_the_network_untangles_a_perturbed_circle_and_the_table_says_so(capsys):
    # On this draw the first, short runs never leave their plateau.
    figures = thesis.one_draw(*circles(1, 500, 6), seed=6, spaces=("thesis", "raw"))
    assert figures[thesis.VIOLATED, "thesis"] < 2 < 45 < figures[thesis.VIOLATED, "raw"]
    assert thesis.shortfalls({"perturbed1": [figures]}) == []
    thesis.print_tables({"perturbed1": [figures]})
    assert "| raw, published | 50.63 |" in capsys.readouterr().out


def test_a_shortfall_is_named():
    figures = {("ε graph", "thesis"): 0.69, ("k-nn graph", "thesis"): 0.68}
    assert thesis.shortfalls({"vehicle": [figures]}) == ["vehicle on the k-nn graph"]
