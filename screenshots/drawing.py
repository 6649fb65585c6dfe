"""Draws what tmux captured as a picture, cell by cell."""

from functools import cache

import pyte
from PIL import Image, ImageColor, ImageDraw, ImageFont
from pyte.screens import Char

SIZE, WIDTH, HEIGHT, MARGIN = 20, 12, 26, 12
FACES = {(False, False): "", (True, False): "-Bold", (False, True): "-Oblique", (True, True): "-BoldOblique"}
# As terminals do, lines and blocks are drawn to fill their cells: the font's own would leave gaps.
ARMS = {"─": "lr", "│": "ud", "├": "udr", "┤": "udl"}
CORNERS = {"╭": (1, 1, 180), "╮": (-1, 1, 270), "╯": (-1, -1, 0), "╰": (1, -1, 90)}
SHADES = {"█": 1.0, "▓": 0.7, "▒": 0.55, "░": 0.55}
COLUMNS = {"▌": 4, "▎": 3}
LEVELS = "▁▂▃▄▅▆▇"
SMOOTHING = 4


@cache
def font(symbol: str, bold: bool, italics: bool) -> ImageFont.FreeTypeFont:
    mono = ImageFont.truetype(f"DejaVuSansMono{FACES[bold, italics]}.ttf", SIZE)
    is_missing = bytes(mono.getmask(symbol)) == bytes(mono.getmask("\U0010ffff"))
    return ImageFont.truetype("DejaVuSans.ttf", SIZE) if is_missing else mono


@cache
def shape(symbol: str) -> Image.Image | None:
    """How much ink each pixel of a line or block gets."""
    width, height, pen = WIDTH * SMOOTHING, HEIGHT * SMOOTHING, 2 * SMOOTHING
    mask = Image.new("L", (width, height))
    ink, x, y, half = ImageDraw.Draw(mask), width // 2, height // 2, pen // 2
    arms = ARMS.get(symbol, "")
    if symbol in CORNERS:
        across, down, angle = CORNERS[symbol]
        centre_x, centre_y, reach = x + across * x, y + down * x, x + half
        ink.arc((centre_x - reach, centre_y - reach, centre_x + reach - 1, centre_y + reach - 1), angle, angle + 90, 255, pen)
        ink.rectangle((x - half, centre_y, x + half - 1, height) if down > 0 else (x - half, 0, x + half - 1, centre_y), 255)
    elif symbol in SHADES:
        ink.rectangle((0, height // 5, width, height * 4 // 5), int(255 * SHADES[symbol]))
    elif symbol in COLUMNS:
        ink.rectangle((0, 0, COLUMNS[symbol] * SMOOTHING - 1, height), 255)
    elif symbol in LEVELS:
        ink.rectangle((0, height * 4 // 5 - height * 3 * (LEVELS.index(symbol) + 1) // 40, width, height * 4 // 5), 255)
    elif not arms:
        return None
    for arm in arms:
        ink.rectangle(
            (0 if arm == "l" else x - half, 0 if arm == "u" else y - half,
             width if arm == "r" else x + half - 1, height if arm == "d" else y + half - 1),
            255,
        )
    return mask.reduce(SMOOTHING)


def colours(cell: Char) -> tuple[tuple[int, ...], tuple[int, ...]]:
    foreground, background = (ImageColor.getrgb(f"#{name}") for name in (cell.fg, cell.bg))
    return (background, foreground) if cell.reverse else (foreground, background)


def draw(capture: str, columns: int, rows: int) -> Image.Image:
    screen = pyte.Screen(columns, rows)
    pyte.Stream(screen).feed(capture.rstrip("\n").replace("\n", "\r\n"))
    image = Image.new("RGB", (columns * WIDTH + 2 * MARGIN, rows * HEIGHT + 2 * MARGIN))
    canvas = ImageDraw.Draw(image)
    cells = [
        (MARGIN + column * WIDTH, MARGIN + row * HEIGHT, screen.buffer[row][column])
        for row in range(rows)
        for column in range(columns)
    ]
    for x, y, cell in cells:
        # The outer cells reach to the picture's edge.
        left, top = (0 if start == MARGIN else start for start in (x, y))
        right, bottom = (limit if end + MARGIN == limit else end - 1 for end, limit in zip((x + WIDTH, y + HEIGHT), image.size))
        canvas.rectangle((left, top, right, bottom), colours(cell)[1])
    for x, y, cell in cells:
        ink = colours(cell)[0]
        if cell.data.strip() and (mask := shape(cell.data)):
            image.paste(ink, (x, y), mask)
        elif cell.data.strip():
            canvas.text((x + WIDTH / 2, y + SIZE), cell.data, ink, font(cell.data, cell.bold, cell.italics), anchor="ms")
        if cell.underscore:
            canvas.line((x, y + HEIGHT - 3, x + WIDTH, y + HEIGHT - 3), ink)
    return image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE)
