"""The manual's code and commands, run from top to bottom in an empty folder, and its links."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Other tests run these, and check their results.
RUN_ELSEWHERE = {"python.md", "pytorch.md", "domains.md", "noise-levels.md", "gallery.md"}


def blocks_of(page):
    """A block that needs a download or many minutes follows the comment <!-- not run: why -->."""
    found = re.findall(r"(<!-- not run: .*? -->\n)?```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL)
    return [(language, code) for skipped, language, code in found if not skipped]


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page", [page for page in PAGES[2:] if blocks_of(page) and page.name not in RUN_ELSEWHERE], ids=name_of
)
def test_the_page_runs(page, tmp_path):
    programs = Path(os.environ["HARMONIUM_COMMAND"]).parent
    (tmp_path / "experiments").symlink_to(ROOT / "experiments")
    (tmp_path / "build").symlink_to(programs)  # As in a project that `harmonium new` has made.
    script = ["import subprocess"]
    for language, code in blocks_of(page):
        script.append(
            code if language == "python" else f"subprocess.run(['bash', '-ec', {code!r}], check=True)"
        )
    (tmp_path / "page.py").write_text("\n".join(script))
    result = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{programs}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_link_is_broken(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`|\$[^$]*\$", "", prose_of(page))):
        if "://" in link:
            continue
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_index_lists_every_page():
    index = (ROOT / "docs/index.md").read_text()
    pages = [page.relative_to(ROOT / "docs") for page in PAGES[2:] if page.name != "index.md"]
    assert [page for page in pages if f"]({page})" not in index] == []
