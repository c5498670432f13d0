"""The manual's numbers are those of the published tables, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "results/published/README.md"]


def text(name):
    return (ROOT / name).read_text("utf-8")


def test_the_findings_are_written_from_the_published_tables():
    assert runpy.run_path(str(ROOT / "docs/render_findings.py"))["render"]() == text(
        "docs/findings.md"
    )


@pytest.mark.parametrize(
    ("section", "page"), [("What we found", "findings"), ("Speed", "performance")]
)
def test_the_readme_repeats_only_numbers_that_stand_in_the_manual(section, page):
    def numbers(words):
        return set(re.findall(r"(?<![\w.])\d+(?:[.,]\d+)*%?", words))

    quoted = numbers(text("README.md").split(f"## {section}\n")[1].split("\n## ")[0])
    assert len(quoted) > 5
    assert quoted <= numbers(text(f"docs/{page}.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_files_and_headings(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / (file or page.name)
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
