"""The command gives what goes into a paper."""

import csv
import io

import numpy as np
import pytest

from enterprise_hier.app import cli


def test_the_table_and_the_figures_as_vectors(one_result, tmp_path, capsys):
    one_result.save(tmp_path / "result.nc")
    assert cli.main(["summary", str(tmp_path), "--format", "csv"]) == 0
    _, (name, *numbers), *_ = csv.reader(io.StringIO(capsys.readouterr().out))
    assert pytest.approx(np.median(one_result.samples[name]), abs=0.01) in list(map(float, numbers))
    assert cli.main(["summary", str(tmp_path), "--format", "word"]) == 2

    report = ["report", str(tmp_path), "--figures", str(tmp_path / "pdfs")]
    assert [cli.main(report), cli.main(report)] == [0, 2]
    files = list((tmp_path / "pdfs").iterdir())
    assert len(files) == (tmp_path / "report.html").read_text().count("<img") > 2
    assert all(file.read_bytes().startswith(b"%PDF") for file in files)
