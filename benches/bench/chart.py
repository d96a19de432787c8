"""The figures as one SVG: for each case, a bar for each tool, on a linear scale of its own."""

from html import escape

from bench.report import duration
from bench.results import Result, Section
from bench.tools import NAMES

SECTIONS = ["plan", "write", "read"]
COLUMNS, PANEL, NAME, BAR, LINE, MARGIN = 3, 290, 116, 100, 17, 16
GROWLER, PEER = "#0b6bcb", "#9aa4af"


def draw(sections: list[Section]) -> str:
    shapes, top = [], MARGIN
    for section in sections:
        panels = {case: bars for case, it in section.cases().items() if len(bars := _bars(it)) > 1}
        if not panels:
            continue
        height = LINE * (2 + max(map(len, panels.values())))
        for index, (case, bars) in enumerate(panels.items()):
            row, column = divmod(index, COLUMNS)
            title = f"{section.name.capitalize()}: {case}"
            shapes += _panel(title, bars, MARGIN + column * PANEL, top + row * height)
        top += height * -(-len(panels) // COLUMNS)
    hardware = "; ".join(dict.fromkeys(it.hardware for it in sections if it.results))
    shapes.append(_text(MARGIN, top, f"Median time; shorter is better. {hardware}."))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * MARGIN + COLUMNS * PANEL}"'
            f' height="{top + LINE + MARGIN}" font-family="sans-serif" font-size="12" role="img">',
            "<title>Median times of Growler and its peers</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _bars(results: list[Result]) -> list[tuple[float, Result]]:
    bars = [(it.median, it) for it in results if it.median and it.tool != "floor"]
    return sorted(bars, key=lambda bar: bar[0])


def _panel(title: str, bars: list[tuple[float, Result]], left: int, top: int) -> list[str]:
    shapes = [_text(left, top, title, "bold")]
    for line, (seconds, result) in enumerate(bars, 1):
        y, width = top + line * LINE, max(1, round(BAR * seconds / bars[-1][0]))
        fill = GROWLER if result.tool in ("growler", "no-index") else PEER
        shapes += [
            _text(left, y, NAMES[result.tool]),
            f'<rect x="{left + NAME}" y="{y + 2}" width="{width}" height="12" fill="{fill}"/>',
            _text(left + NAME + width + 4, y, duration(result)),
        ]
    return shapes


def _text(left: int, top: int, text: str, weight: str = "normal") -> str:
    return f'<text x="{left}" y="{top + 12}" font-weight="{weight}">{escape(text)}</text>'
