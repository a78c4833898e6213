import json

import pytest

from duckclust.cli.main import main


@pytest.fixture
def study(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and returns what it printed as one line."""
    monkeypatch.chdir(tmp_path)

    def run(*args, status=0):
        assert main(["study", *args]) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        assert err.count("\n") == status
        return err if status else " ".join(out.partition("\n")[2].split())

    return run


@pytest.fixture
def studied(study, tmp_path):
    """Studies a DataFrame as a CSV file. Returns the JSON, with the printed text under "text"."""

    def run(table, features, *args):
        table.to_csv("w.csv", index=False)
        text = study("w.csv", "--features", features, *args, "--json", "found.json")
        return json.loads((tmp_path / "found.json").read_bytes()) | {"text": text}

    return run
