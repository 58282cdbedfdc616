import numpy as np
import pytest

from mdrl_scale.embed import load_embedding
from mdrl_scale.errors import InputError
from mdrl_scale.store import load_bundle, save_bundle
from tests.support.embedding import blobs, fit, own

X, Y = blobs()


def test_a_users_encoder_gets_the_input_width_and_is_saved(tmp_path):
    embedding = fit(X, Y, encoder=own("WithDropout", width=3))
    save_bundle(tmp_path / "model", embedding.state())
    loaded = load_embedding(load_bundle(tmp_path / "model"))
    assert loaded.width == 3
    np.testing.assert_array_equal(loaded.transform(X), embedding.transform(X))


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ({"width": 3}, "must name a class"),
        ({"_target_": "absent_module.Encoder"}, "Cannot import"),
        (own("Absent"), "Cannot import"),
        (own("blobs"), "nn.Module class"),
        (own("WithDropout", depth=2), "Cannot build"),
        (own("Flat"), r"must return \(rows, width\)"),
        ({"_target_": "torch.nn.Identity"}, "nothing to train"),
        ({"_target_": "torch.nn.GRU", "hidden_size": 2}, "to one tensor"),
    ],
)
def test_a_wrong_encoder_is_refused_before_training(encoder, message):
    with pytest.raises(InputError, match=message):
        fit(X, Y, encoder=encoder)


def test_a_saved_model_cannot_name_a_function_to_call(monkeypatch):
    state, calls = fit(X, Y, steps=1).state(), []
    monkeypatch.setattr("tests.support.embedding.blobs", calls.append)
    state["architecture"] = {"kind": "own", "inputs": 6, "encoder": own("blobs")}
    with pytest.raises(InputError, match=r"nn\.Module class"):
        load_embedding(state)
    assert not calls


def test_weights_of_another_shape_and_unknown_kinds_are_refused():
    state = fit(X, Y, steps=1).state()
    with pytest.raises(InputError, match="do not fit"):
        load_embedding(state | {"architecture": state["architecture"] | {"width": 3}})
    with pytest.raises(InputError, match="unknown kind"):
        load_embedding(state | {"kind": "forest"})
