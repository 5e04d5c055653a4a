"""Takes the pictures in docs/images, of `dogvane demo --fraud`.

Run it as `python -m tests.page.picture`. It needs Chromium, and Pillow from the extra `plot`.
"""

import contextlib
import io
import subprocess
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from dogvane_client import Client, DogvaneError
from tests.page.browsing import chromium
from tests.support.servers import DOGVANE, clean_environment, free_port
from tests.support.waiting import eventually

IMAGES = Path(__file__).parents[2] / "docs/images"
SAMPLES = 40_000


@contextlib.contextmanager
def fraud_demo(samples):
    """A client of the running demo, once that has learned so many samples."""
    port = free_port()
    command = [*DOGVANE, "demo", "--fraud", "--rate=500", f"--port={port}"]
    with (
        subprocess.Popen(command, env=clean_environment(), stdout=subprocess.DEVNULL) as demo,
        Client(f"http://127.0.0.1:{port}") as client,
    ):

        def has_learned():
            with contextlib.suppress(DogvaneError):
                return client.state("demo", weights=0)["samples"] >= samples

        try:
            eventually(has_learned, seconds=500)
            yield client
        finally:
            demo.terminate()


def show_a_fraud(page, client):
    frauds = client.cases("demo", status="labelled")
    caught = [one["id"] for one in frauds if one["prediction"]["label"]]
    page.goto(client.url)
    page.locator("#threshold").fill("0.2")
    page.locator("#lookup-id").fill(caught[-1])
    page.get_by_role("button", name="Look up").click()
    expect(page.locator("#case")).to_contain_text("Why it was flagged", timeout=30_000)
    page.locator("#name").focus()


def main(client, browser):
    page = browser.new_page(viewport={"width": 1360, "height": 900}, device_scale_factor=1.5)
    show_a_fraud(page, client)
    for colours, file in [("light", "page.png"), ("dark", "page-dark.png")]:
        page.emulate_media(color_scheme=colours)
        page.wait_for_timeout(2000)
        clip = {"x": 0, "y": 0, "width": 1360}
        clip["height"] = page.locator("#history").evaluate("one => one.offsetTop") - 2
        taken = Image.open(io.BytesIO(page.screenshot(full_page=True, clip=clip))).convert("RGB")
        few = taken.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=4, dither=Image.Dither.NONE)
        few.save(IMAGES / file, optimize=True)


if __name__ == "__main__":
    with fraud_demo(SAMPLES) as client, chromium() as browser:
        main(client, browser)
