"""Puts what compare.py printed into the docs, each section between the comments that name it.

python benches/tables.py results.md [more.md ...]
"""

import fileinput
import re
import sys
from pathlib import Path

from chart import GAIN_MARK

DOCS = Path(__file__).parent.parent / "docs"
# Any other section is in performance.md.
PAGES = {"python_linalg": "python.md"}


def main() -> None:
    with fileinput.input(encoding="utf-8") as lines:
        # A file's first line names the machine, and belongs to no section.
        printed = "".join(line for line in lines if not (lines.isfirstline() or line.startswith(GAIN_MARK)))
    for section in printed.split("\n## ")[1:]:
        name, _, body = section.partition("\n")
        page = DOCS / PAGES.get(name, "performance.md")
        before, start, rest = page.read_text(encoding="utf-8").partition(f"<!-- {name} -->")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            sys.exit(f"{page} has no place for the section {name}")
        renewed = before + start + re.sub(r"\n{3,}", "\n\n", f"\n\n{body}\n\n") + end + after
        page.write_text(renewed, encoding="utf-8")


if __name__ == "__main__":
    main()
