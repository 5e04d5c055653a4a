"""Takes the pictures in docs/images, of a real server learning generated payments.

Run it as `python -m tests.page.picture`. It needs Chromium, and Pillow from the extra `plot`.
"""

import io
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from tests.page.browsing import chromium
from tests.support.api import PAPER, Remote, block_of, gaussians
from tests.support.servers import Server

IMAGES = Path(__file__).parents[2] / "docs/images"
NAMES = ["amount", "account_age", "distance", "failed_logins", "basket_size", "hour"]
MEANS, SPREADS = np.array([[120, 400, 60, 2, 6, 13], [35, 110, 18, 0.6, 1.8, 3]])
# Fraud by large payments from new accounts, and then by takeovers from far away.
SCHEMES = np.array(
    [
        [2.4, -1.9, 0.3, 0.2, -0.7, 0.8],
        [1.2, -0.2, 2.3, 1.9, -0.6, 0.7],
    ]
)


def payments(generator, count, scheme):
    values = generator.normal(size=(count, len(NAMES)))
    return block_of(
        values * SPREADS + MEANS, values @ SCHEMES[scheme] + generator.logistic(size=count) > 1.5
    )


def main(server, browser):
    generator = np.random.default_rng(1)
    Remote(server, "gaussians").create(**PAPER).learn(block_of(*gaussians(120_000)))
    Remote(server, "sensors").learn(block_of(*gaussians(48_000, width=16)))
    model = Remote(server, "payments").create(classes=["good", "fraud"], feature_names=NAMES)
    for scheme, count in enumerate([30_000, 8_000]):
        model.learn(payments(generator, count, scheme))
    rows = generator.normal(size=(4000, len(NAMES))) * SPREADS + MEANS
    model.post("/predict", [{"features": row} for row in rows.tolist()])
    page = browser.new_page(viewport={"width": 1360, "height": 900}, device_scale_factor=1.5)
    page.goto(f"{server.url}/#/payments")
    for colours, file in [("light", "page.png"), ("dark", "page-dark.png")]:
        page.emulate_media(color_scheme=colours)
        for _ in range(60):
            model.learn(payments(generator, 50, 1))
            time.sleep(0.08)
        taken = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
        few = taken.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=4, dither=Image.Dither.NONE)
        few.save(IMAGES / file, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, chromium() as browser:
        server = Server(Path(directory))
        try:
            main(server.start(), browser)
        finally:
            server.stop()
