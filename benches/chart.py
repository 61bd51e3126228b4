"""Draws the README's chart as SVG, from what compare.py printed.

python benches/chart.py results.md [more.md ...] > docs/speed.svg

It draws only the sections that it is given. Of one that is there twice, the later counts.
"""

import fileinput
import json
import math
import sys
from html import escape

GAIN_MARK = "Gain: "
WIDTH, LABELS, ROW, TOP = 820, 440, 24, 56
# It has its own background, so that it can be read on a dark page too.
STYLE = "text{font-family:sans-serif;font-size:13px;fill:#1f2328} .quiet{fill:#656d76} line{stroke:#d0d7de}"

Bar = tuple[str, str, float]


def draw(bars: list[Bar]) -> str:
    """The scale is logarithmic, and bars start at 1."""
    powers = [math.log2(gain) for _, _, gain in bars]
    low, high = min(-1, math.floor(min(powers))), max(1, math.ceil(max(powers)))
    height = TOP + ROW * len(bars) + 10

    def x(power: float) -> float:
        return round(LABELS + (power - low) / (high - low) * (WIDTH - LABELS - 50), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}">',
        f'<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="22" font-weight="bold">How many times as fast as the peer, by geometric mean</text>',
    ]
    for tick in range(low, high + 1):
        parts.append(f'<line x1="{x(tick)}" x2="{x(tick)}" y1="{TOP - 4}" y2="{height - 10}"/>')
        parts.append(f'<text class="quiet" x="{x(tick)}" y="{TOP - 10}" text-anchor="middle">{2**tick:g}</text>')
    for number, ((case, peer, gain), power) in enumerate(zip(bars, powers, strict=True)):
        y, (left, right) = TOP + ROW * number, sorted((x(0), x(power)))
        colour = "#1a7f37" if gain >= 1 else "#cf222e"
        parts += [
            f'<text x="12" y="{y + 16}">{escape(case)}</text>',
            f'<text class="quiet" x="{LABELS - 10}" y="{y + 16}" text-anchor="end">{escape(peer)}</text>',
            f'<rect x="{left}" y="{y + 4}" width="{max(right - left, 1):.1f}" height="16" fill="{colour}"/>',
            f'<text x="{right + 6:.1f}" y="{y + 16}">{gain:#.3g}</text>',
        ]
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    with fileinput.input(encoding="utf-8") as printed:
        lines = [line.removeprefix(GAIN_MARK) for line in printed if line.startswith(GAIN_MARK)]
    gains = {(case, peer): gain for case, peer, gain in map(json.loads, lines)}
    bars = [(case, peer, gain) for (case, peer), gain in gains.items()]
    if not bars:
        sys.exit(f"no line starts with `{GAIN_MARK}`; give it what compare.py printed")
    print(draw(bars))


if __name__ == "__main__":
    main()
