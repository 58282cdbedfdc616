from benchmarks.papers import mai_couillet


def test_only_centred_gains_from_unlabelled_rows(tmp_path):
    found = mai_couillet.mixture_accuracies([2100], draws=2)
    assert found["Laplacian, a = −1"].mean() < 78.5
    assert found["centred"].mean() > 82

    mai_couillet.landmarks(8000, 1, tmp_path)
    row = (tmp_path / "mai-couillet-landmarks.md").read_text("utf-8").splitlines()[-1]
    _, centred, best = (float(cell.split()[0].replace(",", "")) for cell in row.split("|")[1:-1])
    assert centred > best - 0.7
