"""Reads a report as its reader would: by its sections' text, their tables and the map."""

import json
from collections import defaultdict
from html.parser import HTMLParser


class Page(HTMLParser):
    """`text` has each section's paragraphs and captions, and `tables` their rows of cells."""

    def __init__(self, path):
        super().__init__()
        self.text = defaultdict(str)
        self.tables = defaultdict(list)
        self.tags = set()
        self.map = None
        self._section = None
        self._inside = None
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._inside = "json" if ("type", "application/json") in attributes else tag
        if tag == "table":
            self.tables[self._section].append([])
        elif tag == "tr":
            self.tables[self._section][-1].append([])
        elif tag in ("td", "th"):
            self.tables[self._section][-1][-1].append("")

    def handle_endtag(self, tag):
        self._inside = None

    def handle_data(self, data):
        if self._inside == "h2":
            self._section = data
            self.text[data] = ""
        elif self._inside in ("p", "figcaption"):
            self.text[self._section] += data + " "
        elif self._inside in ("td", "th"):
            self.tables[self._section][-1][-1][-1] += data
        elif self._inside == "json":
            self.map = json.loads(data)

    def rows(self, section, table=0):
        """Without the header."""
        return self.tables[section][table][1:]

    def colours(self, name):
        """Each point's label, when the map is coloured by that column."""
        (colouring,) = (entry for entry in self.map["colourings"] if entry["name"] == name)
        return [colouring["labels"][ord(letter) - ord("A")] for letter in colouring["classes"]]
