"""Draws what tmux captured as a picture, cell by cell."""

from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

SIZE, CELL_WIDTH, CELL_HEIGHT, MARGIN = 20, 12, 23, 14
FOREGROUND, BACKGROUND = "#cdd6f4", "#1e1e2e"
FACES = {(False, False): "", (True, False): "-Bold", (False, True): "-Oblique", (True, True): "-BoldOblique"}


def colour(name: str, default: str) -> str:
    return default if name == "default" else f"#{name}"


def draw(capture: str, columns: int, rows: int, path: Path) -> None:
    screen = pyte.Screen(columns, rows)
    pyte.Stream(screen).feed(capture.rstrip("\n").replace("\n", "\r\n"))
    fonts = {style: ImageFont.truetype(f"DejaVuSansMono{face}.ttf", SIZE) for style, face in FACES.items()}
    image = Image.new("RGB", (columns * CELL_WIDTH + 2 * MARGIN, rows * CELL_HEIGHT + 2 * MARGIN), BACKGROUND)
    canvas = ImageDraw.Draw(image)
    cells = [
        (MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT, screen.buffer[row][column])
        for row in range(rows)
        for column in range(columns)
    ]
    for x, y, cell in cells:
        canvas.rectangle((x, y, x + CELL_WIDTH, y + CELL_HEIGHT), colour(cell.bg, BACKGROUND))
    for x, y, cell in cells:
        canvas.text((x, y), cell.data, colour(cell.fg, FOREGROUND), fonts[cell.bold, cell.italics])
    image.quantize(256, dither=Image.Dither.NONE).save(path, optimize=True)
