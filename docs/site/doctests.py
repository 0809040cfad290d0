"""A Griffe extension for the reference. Markdown would read a doctest's `>>>` as a quotation."""

import re
from typing import Any

import griffe

# From a prompt to the end of its paragraph.
DOCTEST = re.compile(r"^(?P<indent> *)>>> .*(\n.+)*", re.MULTILINE)


class FenceDoctests(griffe.Extension):
    """Puts each doctest of a docstring in a block of code."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            fenced = r"\g<indent>```pycon\n\g<0>\n\g<indent>```"
            obj.docstring.value = DOCTEST.sub(fenced, obj.docstring.value)
