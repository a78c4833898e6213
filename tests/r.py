"""Runs R as an outside reference. Tests that use it carry the `r` marker."""

import io
import subprocess
import tempfile
from pathlib import Path

import pandas as pd


def run(code, data):
    """The value of the code's last expression, as a DataFrame. The code sees the DataFrame `data` as `d`."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder) / "d.csv", index=False)
        script = f"""
            d <- read.csv("d.csv", stringsAsFactors = TRUE)
            found <- suppressPackageStartupMessages(local({{ {code} }}))
            write.csv(format(as.data.frame(found), digits = 17), row.names = FALSE)"""
        (Path(folder) / "script.R").write_text(script)
        done = subprocess.run(["Rscript", "script.R"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout), skipinitialspace=True)
