import socket
import threading
import unicodedata
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
import xxhash

from distrep.errors import DistrepError, InputError, UnreadableError
from distrep.sources.files import (
    file_digest,
    file_stamp,
    kind_of,
    open_file,
    read_file,
    without_secrets,
)
from distrep.sources.source import read_source

MANIFEST = b"path,label\ncat/a.jpg,cat\n"


class StatusByPath(BaseHTTPRequestHandler):
    """Answers /404/anything with status 404, and so on."""

    def do_HEAD(self):
        self.send_response(int(self.path.split("/")[1]))
        self.send_header("Content-Length", str(len(MANIFEST)))
        self.send_header("ETag", "v1")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(MANIFEST)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def web():
    pytest.importorskip("aiohttp")
    with ThreadingHTTPServer(("127.0.0.1", 0), StatusByPath) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("/a/b.JPG", "picture"),
        ("/a/what?.heic", "picture"),
        ("https://host/a.mp4?signature=x.y", "video"),
        ("s3://bucket/a.npz", "descriptors"),
        ("/a.jpg/notes", None),
        ("/a/jpg", None),
    ],
)
def test_kind_goes_by_extension(url, kind):
    assert kind_of(url) == kind


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://ann:p@ss@host/a.jpg?X-Amz-Signature=abc", "https://host/a.jpg"),
        ("s3://key:se/cret@bucket/a.jpg", "s3://bucket/a.jpg"),
        ("az://box/a.jpg?sig=abc", "az://box/a.jpg"),
        ("http://host:80/icon@2x.png", "http://host:80/icon@2x.png"),
        ("s3://bucket/what?/icon@2x.png", "s3://bucket/what?/icon@2x.png"),
        ("/local/a:b@c?d=e.jpg", "/local/a:b@c?d=e.jpg"),
    ],
)
def test_secrets_are_dropped_and_nothing_else(url, shown):
    assert without_secrets(url) == shown


@pytest.mark.parametrize("name", ["a[1].jpg", "*.jpg", "a::b.jpg", "50%20.jpg", "a#b?.jpg"])
def test_names_are_taken_literally(tmp_path, name):
    for url in (f"{tmp_path}/{name}", f"memory://{tmp_path.name}/{name}"):
        fsspec.filesystem("memory" if "://" in url else "file").pipe_file(url, b"content")
        with open_file(url) as file:
            file.seek(3)
            assert file.read() == b"tent"


def test_accents_are_found_in_either_normal_form(tmp_path):
    folder = tmp_path / unicodedata.normalize("NFD", "vélo")
    folder.mkdir()
    (folder / "café.jpg").write_bytes(b"found")
    for form in ("NFC", "NFD"):
        url = unicodedata.normalize(form, f"{tmp_path}/vélo/café.jpg")
        assert read_file(url, max_bytes=5) == b"found"


def test_unreadable_files_have_plain_reasons(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "big").write_bytes(b"12345")
    reasons = {"gone": "does not exist", "": "a folder", "loop": "symbolic", "big": "limit of 4"}
    for name, reason in reasons.items():
        with pytest.raises(UnreadableError, match=reason):
            read_file(str(tmp_path / name), max_bytes=4)
    with pytest.raises(InputError, match="cannot open such a URL"):
        open_file("nosuch://bucket/a.jpg")


def test_stamp_and_digest_follow_the_content(tmp_path):
    path = tmp_path / "a"
    content = bytes(range(256)) * 5000
    path.write_bytes(content)
    stamp = file_stamp(str(path))
    assert file_digest(str(path)) == xxhash.xxh3_128_hexdigest(content)
    assert file_stamp(str(path)) == stamp
    path.write_bytes(b"other")
    assert file_stamp(str(path)) != stamp


def test_a_manifest_on_the_web(web):
    url = f"{web}/200/set.csv?signature=a/b"
    assert file_stamp(url) == f"{len(MANIFEST)}:v1"
    (item,) = read_source(url, labelled=True).items
    assert (item.id, item.url) == ("cat/a.jpg", f"{web}/200/cat/a.jpg")


@pytest.mark.parametrize(("status", "reason"), [(404, "does not exist"), (403, "permission")])
def test_lasting_web_errors_make_a_file_unreadable(web, status, reason):
    with pytest.raises(UnreadableError, match=reason):
        open_file(f"{web}/{status}/a.jpg")


def test_passing_web_errors_are_left_for_a_retry(web):
    import aiohttp

    with pytest.raises(aiohttp.ClientResponseError, match="503"):
        open_file(f"{web}/503/a.jpg")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(aiohttp.ClientConnectionError):
            open_file(f"http://127.0.0.1:{deaf.getsockname()[1]}/a.jpg")


def test_a_source_out_of_reach_is_reported_without_its_secrets(web):
    with pytest.raises(DistrepError, match=r"cannot be reached.*503") as raised:
        read_source(f"{web}/503/set.csv?signature=hush", labelled=True)
    assert "hush" not in str(raised.value)
