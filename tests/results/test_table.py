import csv
import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import enterprise_hier as eh

EVEN = np.linspace(-1, 1, 201)
NAMES = st.text("ab_=+-@;,\"'|<>[]*`&%$#{}~^\\ \t\n", min_size=1, max_size=12)


def result_of(samples):
    return eh.Result(samples, 0.0, 0.0, 201)


def test_a_latex_table_has_symbols_and_the_digits_that_its_intervals_warrant():
    result = result_of({"gw_log10_A": -14.5 + 0.2 * EVEN, "J0613-0200_delay": 3e-7 + 1e-8 * EVEN, "n": 500 * EVEN})
    lines = result.table(labels={"n": r"$n_\oplus$"}).splitlines()
    assert lines[4:7] == [
        r"$\log_{10} A_\mathrm{GW}$ & $-14.50^{+0.18}_{-0.18}$ \\",
        r"J0613$-$0200\_delay & $3.000^{+0.090}_{-0.090} \times 10^{-7}$ \\",
        r"$n_\oplus$ & $0^{+450}_{-450}$ \\",
    ]
    assert result.table("markdown", "gw*", level=0.6).splitlines()[2] == "| gw_log10_A | -14.50 | -0.12, +0.12 |"


@given(NAMES)
def test_any_name_stays_text_in_every_format(name):
    result = result_of({name: EVEN - 5})
    cell, _ = result.table("latex").splitlines()[4].rsplit(" & ", 1)
    assert not set(re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[\[*]\}", "", cell)) & set("\\&%$#_{}~^<>|[*")

    header, row = csv.reader(io.StringIO(result.table("csv")))
    assert header[1:4] == ["median", "5%", "95%"]
    assert list(map(float, row[1:4])) == pytest.approx([-5, -5.9, -4.1])
    assert not any(part.lstrip(' "').startswith(tuple("=+-@")) for part in row[0].split(";"))

    (line,) = result.table("markdown").splitlines()[2:]
    unescaped = re.sub(r"\\.", "", line)
    assert unescaped.count("|") == 4
    assert not set(unescaped) & set("<>[]*`&$~")


def test_bad_arguments_are_refused():
    for options, message in (
        ({"format": "html"}, "format must be"),
        ({"level": 90}, "level is"),
        ({"names": "y"}, "no parameter"),
        ({"labels": {"x": 1}}, "labels must be"),
    ):
        with pytest.raises(eh.InputError, match=message):
            result_of({"x": EVEN}).table(**options)
