"""What the site does to each notebook before Quarto renders it. pyproject.toml names these as nbdev's `doc_procs`.

python -m tools.site    # after rendering: the notebooks to download, and the reference's place in a search
"""

import ast
import json
import os
import re
from functools import cache
from pathlib import Path

from execnb.shell import CaptureShell
from fastcore.nbio import mk_cell
from IPython.display import Markdown
from nbdev.process import Processor

from tools.notebooks import NOTEBOOKS, ROOT, address, name_of, runs, to_run_anywhere, write
from tools.record_release import command_parsers

NBS = ROOT / "nbs"


def _as_prose(cell) -> None:
    """Markdown that hidden code has written is part of the page's text, and its headings are the page's."""
    written = [output.get("data", {}).get("text/markdown") for output in cell.get("outputs", [])]
    if written and all(written) and cell.directives_.get("echo") == "false":
        cell.update(cell_type="markdown", source="\n\n".join(map("".join, written)))
        del cell["outputs"], cell["execution_count"]


class fill_in(Processor):
    """Run each `exec_doc` cell, which must hold its own imports."""

    def cell(self, cell) -> None:
        if cell.cell_type != "code":
            return
        if "exec_doc" in cell.directives_:
            shell = CaptureShell()
            shell.cell(cell)
            if shell.exc:
                raise shell.exc
        _as_prose(cell)


class fold_imports(Processor):
    """A module's imports are there for whoever looks, and out of the way of its first idea."""

    def cell(self, cell) -> None:
        is_module_code = cell.cell_type == "code" and "exports" in cell.directives_
        if is_module_code and all(
            isinstance(line, ast.Import | ast.ImportFrom | ast.If) for line in ast.parse(cell.source).body
        ):
            cell.source = f"#| code-fold: true\n#| code-summary: Imports\n{cell.source}"
        elif is_module_code:
            cell.source = f"#| classes: exported\n{cell.source}"


@cache
def reference_entries() -> dict[str, Path]:
    """The page of each name that has an entry."""
    pages = sorted(NBS.glob("reference/*.ipynb"))
    return {
        name: page for page in pages for name in re.findall(r'entry\(\\"(?:[\w.]+:)?(\w+)', page.read_text("utf-8"))
    }


def contents() -> Markdown:
    """The reference's pages, each with its names."""
    links = {NBS / "reference/commands.ipynb": [f"`procplan {name}`" for name in command_parsers()]}
    for name, page in reference_entries().items():
        links.setdefault(page, []).append(f"[`{name}`]({page.name}#{name})")
    lines = ["| page | has |", "|---|---|"]
    for page, names in links.items():
        title = json.loads(page.read_bytes())["cells"][0]["source"][0].strip("# \n")
        lines.append(f"| [{title}]({page.name}) | {', '.join(names)} |")
    return Markdown("\n".join(lines))


class link_to_reference(Processor):
    """A public name or a command in prose leads to its entry. A plain word, such as `score`, could be either."""

    NOT_PROSE = r"(?s:```.*?```)|^#.*$|\[[^\]\n]*\][({]|\*\*`[^`]*`\*\*"

    def begin(self) -> None:
        self.here = Path(self.nb.path_).resolve()
        self.entries = {name: page for name, page in reference_entries().items() if name != name.lower() or "_" in name}

    def _linked(self, found: re.Match) -> str:
        if command := re.fullmatch(r"procplan (\w+)", found[1] or ""):
            page, anchor = NBS / "reference/commands.ipynb", f"procplan-{command[1]}"
        elif found[1] in self.entries:
            page, anchor = self.entries[found[1]], found[1]
        else:
            return found[0]
        return f"[{found[0]}]({Path(os.path.relpath(page, self.here.parent)).as_posix()}#{anchor})"

    def cell(self, cell) -> None:
        if cell.cell_type == "markdown" and self.here != NBS / "index.ipynb":  # which is the README too
            cell.source = re.sub(rf"{self.NOT_PROSE}|`([^`\n]+)`", self._linked, cell.source, flags=re.M)


class add_download_link(Processor):
    """Under the title of each page that runs, beside the link to Colab if there is one."""

    def begin(self) -> None:
        path = Path(self.nb.path_).resolve()
        if runs(path):
            name = name_of(path)
            colab = [cell.source for cell in self.nb.cells if cell.get("id") == "colab-link"]
            download = f'<a href="{"../" * name.count("/")}notebooks/{name}" download>Download this notebook</a>'
            self.nb.cells = [cell for cell in self.nb.cells if cell.get("id") not in ("colab-link", "set-up")]
            self.nb.cells.insert(1, mk_cell(f"::: run-it\n{' · '.join([*colab, download])}\n:::", "markdown"))


def copy_notebooks(site: Path) -> None:
    for path in filter(runs, NOTEBOOKS):
        (copy := site / "notebooks" / name_of(path)).parent.mkdir(parents=True, exist_ok=True)
        write(copy, to_run_anywhere(json.loads(path.read_bytes()), address()))


def put_entries_first(index: Path) -> None:
    """Quarto's search favours titles, and groups its results by page. So each entry is indexed as a page of its own."""
    items = json.loads(index.read_bytes())
    for item in items:
        page, _, anchor = item["objectID"].partition("#")
        if page.startswith("reference/") and anchor:
            item.update(title=item["section"], href=f"{page}?entry={anchor}#{anchor}")
    index.write_text(json.dumps(items), encoding="utf-8")


if __name__ == "__main__":
    copy_notebooks(ROOT / "_docs")
    put_entries_first(ROOT / "_docs/search.json")
