"""Reads pages back."""

from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

HOSTILE = "<img src=x>\"'$(touch x)`id`{{7*7}}"
_VOID = {"meta", "img"}


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        if tag in _VOID:
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


def parse(html):
    parser = _Parser()
    parser.feed(html)
    return parser.builder.close()


def page_of(result):
    return parse(Path(result.run, "report.html").read_text(encoding="utf-8"))


def part(page, name):
    return page.find(f".//*[@id='{name}']")


def text(element):
    return " ".join(" ".join(element.itertext()).split())


def rows(element):
    """A table's cells, by the heading of each row."""
    return {text(row[0]): [text(cell) for cell in row[1:]] for row in element.find(".//tbody")}
