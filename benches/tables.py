"""Puts what compare.py printed into docs/performance.md, each section between the comments that name it.

python benches/tables.py results.md [more.md ...]
"""

import fileinput
import re
import sys
from pathlib import Path

from chart import GAIN_MARK

PAGE = Path(__file__).parent.parent / "docs/performance.md"


def main() -> None:
    with fileinput.input(encoding="utf-8") as lines:
        # A file's first line names the machine, and belongs to no section.
        printed = "".join(line for line in lines if not (lines.isfirstline() or line.startswith(GAIN_MARK)))
    page = PAGE.read_text(encoding="utf-8")
    for section in printed.split("\n## ")[1:]:
        name, _, body = section.partition("\n")
        before, start, rest = page.partition(f"<!-- {name} -->")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            sys.exit(f"{PAGE} has no place for the section {name}")
        page = before + start + re.sub(r"\n{3,}", "\n\n", f"\n\n{body}\n\n") + end + after
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
