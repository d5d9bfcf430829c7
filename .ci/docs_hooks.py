"""Adapts pages written for the repository, and docstrings written for doctest, to the site."""

import re
from pathlib import Path

import griffe


def on_page_markdown(markdown, page, **_):
    """Show a link to a file outside the site as its path. A dead one stays, and fails the build."""

    def unlink(link):
        return f"`{link[1]}`" if (Path(page.file.abs_src_path).parents[1] / link[1]).exists() else link[0]

    return re.sub(r"\[[^\]]*\]\(\.\./([^)]+)\)", unlink, markdown)


class FenceExamples(griffe.Extension):
    """Fence the examples that have no heading, which Markdown would read as quotations."""

    def on_instance(self, *, obj, **_):
        if obj.docstring and "Examples\n---" not in obj.docstring.value:
            obj.docstring.value = re.sub(r"(?ms)^>>> .*", "```pycon\n\\g<0>\n```", obj.docstring.value)
