"""A written page, as the text and the figures that a reader would see."""

import base64
import html
import re
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


def plain(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def words_of(element):
    return " ".join(text.text or "" for text in element.iter(f"{SVG}text"))


class Written:
    def __init__(self, path):
        self.path, self.markup = path, path.read_text("utf-8")
        self.header, self.text, self.footer = (self._part(tag) for tag in ("header", "body", "footer"))
        images = re.findall(r'<img alt="([^"]*)" src="data:image/svg\+xml;base64,([^"]*)"', self.markup)
        assert len(images) == self.markup.count("<img")
        self.alts = [html.unescape(alt) for alt, _ in images]
        self.figures = [ElementTree.fromstring(base64.b64decode(svg)) for _, svg in images]
        self.figure_text = " ".join(map(words_of, self.figures))

    @property
    def rows(self):
        return [
            [plain(cell) for cell in re.findall(r"<td.*?</td>", row, re.DOTALL)]
            for row in re.findall(r"<tr><td.*?</tr>", self.markup, re.DOTALL)
        ]

    @property
    def axes(self):
        """The label of each axis that has marked ticks, which is empty where it lacks one."""
        for figure in self.figures:
            for axis in figure.iter(f"{SVG}g"):
                if axis.get("id", "").startswith("matplotlib.axis"):
                    label = " ".join(words_of(part) for part in axis if part.get("id", "").startswith("text"))
                    if words_of(axis) != label:
                        yield label
                elif axis.get("class") == "axis":
                    yield " ".join(part.text for part in axis if part.get("class") == "label")

    def _part(self, tag):
        return plain(self.markup.split(f"<{tag}>")[1].split(f"</{tag}>")[0])
