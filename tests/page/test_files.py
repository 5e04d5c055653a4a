"""How the page's files are served and packaged."""

import re
import subprocess
import sys
import tarfile
import zipfile

import pytest

from dogvane.api.routes import page
from tests.support.checkout import ROOT

CLIENT = (ROOT / "clients/js/dogvane.js").read_bytes()
PATHS = [route.path for route in page.ROUTES]


def test_every_file_is_served_under_a_strict_policy(server):
    assert {
        "/",
        "/static/main.js",
        "/static/lib/errors.js",
        "/static/vendor/uPlot-LICENSE.txt",
    } <= set(PATHS)
    for path in PATHS:
        response = server.http.get(path)
        assert response.status_code == 200
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert not re.search(r"unsafe|http|\*|data:", policy)
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert response.headers["X-Frame-Options"] == "DENY"


def test_a_file_that_the_browser_has_is_not_sent_again(server):
    tags = {path: server.http.head(path).headers["ETag"] for path in PATHS}
    assert len(set(tags.values())) == len(PATHS)
    # A proxy that compresses a reply makes its tag weak.
    for held in (tags["/"], f"W/{tags['/']}", f'"other", {tags["/"]}'):
        response = server.http.get("/", headers={"If-None-Match": held})
        assert (response.status_code, response.content) == (304, b"")
    assert server.http.get("/", headers={"If-None-Match": '"other"'}).status_code == 200


def test_only_the_files_of_the_page_are_served(server):
    for path in ("/static/", "/static/vendor", "/static/missing.js", "/static/%2e%2e/page.py"):
        assert server.http.get(path).status_code == 404


def test_the_page_uses_the_javascript_client_itself(server):
    assert server.http.get("/static/dogvane.js").content == CLIENT


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist_holds_the_whole_page(tmp_path):
    def build(target, source):
        command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", tmp_path]
        subprocess.run(command, cwd=source, check=True, capture_output=True)

    build("sdist", ROOT)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path / "source")
    build("wheel", next((tmp_path / "source").iterdir()))
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    script = (
        "from dogvane.api.routes import page; print(page.__file__, *(r.path for r in page.ROUTES))"
    )
    found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "installed")
    module, *paths = found.decode().split()
    assert module.startswith(str(tmp_path))
    assert paths == PATHS
