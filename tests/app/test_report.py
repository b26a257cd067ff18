"""The HTML report."""

from html.parser import HTMLParser
from pathlib import Path

from enterprise_hier.app import cli

from .. import cases
from .configs import config


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_names_that_hold_html_stay_text_in_a_self_contained_report(folder):
    name = "<script>alert(1)</script>$x^$"
    cases.renamed(cases.pulsar(5), name).save_feather(str(folder / "data" / "odd.feather"))
    path = Path(config(folder, extra="ess = 100 # <i>")).rename(folder / "<b>&amp;.toml")
    assert cli.main(["run", str(path), "--out", str(folder / "out"), "--quiet"]) == 0
    page = Page((folder / "out" / "report.html").read_text())
    assert not page.tags & {"script", "b", "i"}
    assert name in page.text
    assert "<b>&amp;.toml" in page.text
    assert len(page.links) == 4
    assert all(link.startswith("data:image/png") for link in page.links)
