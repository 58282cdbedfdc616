"""Addresses keep their credentials to themselves, and only plain stores are opened."""

import pytest

from mdrl_scale.cli.compose import Composition, checked_config
from mdrl_scale.config.addresses import public_name, redacted, with_secrets
from mdrl_scale.errors import InputError
from mdrl_scale.remote.paths import as_path


@pytest.mark.parametrize(
    ("given", "public"),
    [
        ("https://me:p@ss@example.test/a.csv", "https://example.test/a.csv"),
        ("https://token@example.test:8443/a.csv", "https://example.test:8443/a.csv"),
        ("http://example.test/a.csv?X-Amz-Signature=ab%2F&x=1", "http://example.test/a.csv"),
        ("http://example.test/b.csv?token", "http://example.test/b.csv"),
        ("sftp://me:pass@example.test/rows/*.csv", "sftp://example.test/rows/*.csv"),
        ("s3://KEY:se/cr+et@bucket/a.csv", "s3://bucket/a.csv"),
    ],
)
def test_credentials_are_set_aside_and_put_back(given, public):
    assert public_name(given) == public == public_name(public)
    assert with_secrets(public) == given
    assert redacted(f"It failed, url='{given}'") == f"It failed, url='{public}'"
    assert with_secrets("https://other.example.test/a.csv") == "https://other.example.test/a.csv"


@pytest.mark.parametrize(
    "name",
    [
        "s3://bucket/year=202?/month=1/part-?.parquet",
        "hf://datasets/owner/name@main/a.csv",
        "abfs://container@account/a.csv",
        "http://example.test:8000/photo@2x.png",
        "rows/a:b@c?d=e.csv",
    ],
)
def test_other_names_stay_as_they_are(name):
    assert public_name(name) == name


def test_addresses_that_differ_only_in_their_query_stay_apart():
    given = [f"https://example.test/get.csv?id={number}" for number in range(3)]
    assert [with_secrets(name) for name in list(map(public_name, given))] == given
    assert {as_path(name).name for name in given} == {"get.csv"}


def test_the_command_takes_addresses_unquoted_and_shows_hydra_no_credentials(tmp_path):
    (tmp_path / "own.yaml").write_text("data: {truth: 'https://me:SECRET@example.test/t.csv'}")
    arguments = [
        "data.path=s3://bucket/year=2024/**/*.parquet",
        "data.labels=[https://example.test/a.csv?sig=SECRET&b=1,gs://bucket/b.csv]",
        "model=https://me:SECRET@example.test/run",
        "output=file:///runs/one",
    ]
    composed = Composition(arguments, False, str(tmp_path / "own.yaml"), None)
    config = checked_config(composed.values)
    assert config.data.path == "s3://bucket/year=2024/**/*.parquet"
    assert config.data.labels == ["https://example.test/a.csv", "gs://bucket/b.csv"]
    assert config.output == "/runs/one"
    assert "SECRET" not in str([composed.lines, composed.values, config])


@pytest.mark.parametrize(
    "address",
    [
        "simplecache::memory://rows.csv",
        "zip://rows.csv::memory://rows.zip",
        *(f"{name}://rows.csv" for name in ("filecache", "blockcache", "cached", "simplecache")),
        *(f"{name}://rows.csv" for name in ("reference", "zip", "tar", "dir", "git", "generic")),
    ],
)
def test_protocols_that_do_more_than_store_files_are_refused(address):
    with pytest.raises(InputError, match="could run code"):
        as_path(address).is_file()


def test_an_unknown_protocol_and_a_missing_package_are_named(monkeypatch):
    with pytest.raises(InputError, match="no protocol s4://"):
        as_path("s4://bucket/rows.csv").is_file()

    def lacking(protocol):
        raise ImportError("Install it")

    monkeypatch.setattr("fsspec.get_filesystem_class", lacking)
    with pytest.raises(InputError, match="`buckets` extra"):
        as_path("gs://bucket/rows.csv").is_file()
