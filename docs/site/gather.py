"""Gathers the site's pages in build/docs, from which Zensical builds it.

They are the pages under docs/, the README, the changelog, the examples and the commands' help.
"""

import ast
import os
import posixpath
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ROOT / "build" / "docs"

# Pages that the repository keeps at its root, and their names in the site.
ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
EXAMPLES_PAGE = "examples.md"
COMMANDS_PAGE = "reference/commands.md"
HELP_WIDTH = 76  # characters, which fit the page without scrolling

LOCAL_LINK = re.compile(r"\[(?P<text>[^\]]*)\]\((?P<path>[\w./-]+)(?P<anchor>#[\w-]+)?\)")


def main() -> None:
    if PAGES.exists():
        shutil.rmtree(PAGES)
    shutil.copytree(ROOT / "docs", PAGES, ignore=shutil.ignore_patterns("site"))
    for source, name in ROOT_PAGES.items():
        shutil.copy(ROOT / source, PAGES / name)

    for path in PAGES.rglob("*.md"):
        to_site = partial(site_link, page=path.relative_to(PAGES).as_posix())
        markdown = LOCAL_LINK.sub(to_site, path.read_text(encoding="utf-8"))
        path.write_text(markdown, encoding="utf-8")

    (PAGES / EXAMPLES_PAGE).write_text(examples(), encoding="utf-8")
    with (PAGES / COMMANDS_PAGE).open("a", encoding="utf-8") as page:
        page.write(commands())


def site_link(link: re.Match[str], page: str) -> str:
    """A link that works in the repository, as it must read on that page of the site."""
    folder = posixpath.dirname(page)
    source_folder = "" if page in ROOT_PAGES.values() else posixpath.join("docs", folder)
    target = posixpath.normpath(posixpath.join(source_folder, link["path"]))
    anchor = link["anchor"] or ""

    if target.startswith("docs/"):
        destination = target.removeprefix("docs/")
    elif target in ROOT_PAGES:
        destination = ROOT_PAGES[target]
    elif target == "examples":
        destination = EXAMPLES_PAGE
    elif target.startswith("examples/"):
        destination = EXAMPLES_PAGE
        anchor = f"#{Path(target).stem}"
    elif (ROOT / target).exists():
        return link["text"]  # the site has no copy of this file
    else:
        return link[0]  # the strict build reports it
    return f"[{link['text']}]({posixpath.relpath(destination, folder or '.')}{anchor})"


def examples() -> str:
    """A page with each script of examples/, under the first line of its docstring."""
    parts = ["# Examples", "These scripts are in the folder `examples`. None needs a download."]
    for path in sorted(ROOT.glob("examples/*.py")):
        source = path.read_text(encoding="utf-8")
        module = ast.parse(source)
        title, _, description = (ast.get_docstring(module) or path.stem).partition("\n")
        code = "\n".join(source.splitlines()[module.body[0].end_lineno :]).strip()
        parts += [
            f"## {title.removesuffix('.')} {{#{path.stem}}}",
            description,
            f'```python title="examples/{path.name}"\n{code}\n```',
        ]
    return "\n\n".join(parts)


def commands() -> str:
    """A section for each command that `tfnpca --help` lists."""
    overview = help_text()
    choices = overview.partition("{")[2].partition("}")[0]
    parts = ["", f"```text\n{overview}```"]
    for command in choices.split(","):
        parts += [f"## `tfnpca {command}`", f"```text\n{help_text(command)}```"]
    return "\n\n".join(parts)


def help_text(*command: str) -> str:
    """What `python -m tfnpca COMMAND --help` prints."""
    return subprocess.check_output(
        [sys.executable, "-m", "tfnpca", *command, "--help"],
        cwd=ROOT,
        env=os.environ | {"COLUMNS": str(HELP_WIDTH), "PYTHONUTF8": "1"},
        encoding="utf-8",
    )


if __name__ == "__main__":
    main()
