"""Every host here is a server of the test's own, on the loopback address."""

import hashlib
import io
import json
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from isolect import IsolectError, load_dataset
from isolect.data.download import from_kaggle, from_mirrors
from isolect.data.registry import DATASETS

BODY = bytes(range(256)) * 1024
CHECKSUM = hashlib.sha256(BODY).hexdigest()
GOOD = (200, BODY, {})
HALF = len(BODY) // 2
CUT_OFF = (200, BODY[:HALF], {"Content-Length": len(BODY)})
BUSY = (429, b"", {"Retry-After": 300})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.asked.append(path := unquote(self.path))
        self.server.ranges.append(self.headers.get("Range"))
        answers = self.server.answers.get(path, [(404, b"", {})])
        status, body, headers = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(tls=None):
    """`server.offer(path, *answers)` gives a URL that answers in turn, and repeats the last."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.asked, server.ranges, server.answers = [], [], {}
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"

        def offer(path, *answers):
            server.answers[path] = list(answers)
            return server.url + path

        server.offer = offer
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server():
    with serve() as server:
        yield server


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    return waits


@pytest.fixture
def deaf():
    """The address of a port that is ours, and refuses connections."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{port.getsockname()[1]}"


@pytest.fixture
def get(tmp_path):
    def get(*mirrors, checksum=CHECKSUM):
        from_mirrors(tmp_path / "set", {}, mirrors, {"f": checksum})
        return (tmp_path / "set/f").read_bytes()

    return get


def kept(folder):
    return sorted(file.name for file in folder.iterdir() if file.name != ".lock")


def test_a_refusal_moves_on_to_the_next_mirror_and_the_file_is_kept(server, get, tmp_path):
    mirrors = [server.offer("/a", (403, b"", {})), server.offer("/b", GOOD)]
    assert get(*mirrors) == get(*mirrors, checksum="md5:" + hashlib.md5(BODY).hexdigest()) == BODY
    assert server.asked == ["/a", "/b"]
    assert kept(tmp_path / "set") == ["f"]


def test_a_busy_host_is_given_the_time_that_it_asks_for(server, get, waits):
    assert get(server.offer("/a", BUSY, (503, b"", {}), GOOD)) == BODY
    assert waits[0] == 300


@pytest.mark.parametrize("then", [(206, BODY[HALF:], {}), GOOD], ids=["ranges", "no ranges"])
def test_a_transfer_resumes_where_it_was_cut_off(then, server, get):
    assert get(server.offer("/a", CUT_OFF, then)) == BODY
    assert server.ranges[1] == f"bytes={HALF}-"


def test_a_damaged_cached_file_is_fetched_again(server, get, lay_out):
    lay_out({"f": BODY[:-1]}, "set")
    assert get(server.offer("/a", GOOD)) == BODY


@pytest.mark.parametrize(
    ("answer", "checksum", "message", "attempts"),
    [
        (CUT_OFF, CHECKSUM, "IncompleteRead", 5),
        (BUSY, CHECKSUM, "too many 429", 5),
        ((200, BODY[::-1], {}), CHECKSUM, "wrong checksum", 1),
        ((200, b"<!DOCTYPE html><p>Quota", {}), None, "not a whole zip", 1),
        ((404, b"", {}), CHECKSUM, "404", 1),
    ],
    ids=range(5),
)
def test_a_failed_download_says_why_and_keeps_nothing(
    server, get, tmp_path, answer, checksum, message, attempts
):
    with pytest.raises(IsolectError, match=message):
        get(server.offer("/a", answer), checksum=checksum)
    assert kept(tmp_path / "set") == []
    assert len(server.asked) == attempts


@pytest.mark.parametrize("name", ["mnist", "cifar10", "fsdd", "pendigits"])
def test_without_a_network_the_message_says_which_file_to_put_where(name, deaf, monkeypatch):
    monkeypatch.setitem(DATASETS[name]["download"], "mirrors", [deaf + "/{}"])
    with pytest.raises(IsolectError, match="Connection refused") as caught:
        load_dataset(name, "paper")
    first = next(iter(DATASETS[name]["download"]["checksums"]))
    assert f"as {name}/{first} in a folder that ISOLECT_DATA names" in str(caught.value)


def test_a_dead_proxy_is_named(server, deaf, get, monkeypatch):
    monkeypatch.setenv("http_proxy", deaf)
    with pytest.raises(IsolectError, match="Unable to connect to proxy"):
        get(server.offer("/a", GOOD))


@pytest.fixture
def hub(monkeypatch):
    """Point the real client at a server."""
    import huggingface_hub.constants

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 10)  # not the machine's
    real = huggingface_hub.hf_hub_download

    def hub(server):
        client = partial(real, endpoint=server.url, token=False)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", client)

    huggingface_hub.close_session()  # it may remember a proxy
    yield hub
    huggingface_hub.close_session()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_an_untrusted_certificate_is_named(get, hub, tmp_path):
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key -out certificate"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    with serve(tls) as server:
        hub(server)
        for download in (partial(get, server.offer("/a", GOOD)), partial(load_dataset, "celeba")):
            with pytest.raises(IsolectError, match="certificate verify failed"):
                download()


def test_celeba_waits_resumes_and_stops_at_the_shard_that_fills_its_groups(
    server, hub, waits, monkeypatch, encode
):
    rows = [
        {"image": {"bytes": encode(np.full((9, 9), k, np.uint8)), "path": None}, "celeb_id": k}
        | {"Male": bool(k & 4), "Smiling": bool(k & 2), "Young": bool(k & 1)}
        for k in range(20)
    ]
    entry, paths = DATASETS["celeba"]["download"], []
    for k in range(4):
        pq.write_table(pa.Table.from_pylist(rows[5 * k : 5 * k + 5]), shard := io.BytesIO())
        body, headers = shard.getvalue(), {"X-Repo-Commit": entry["revision"], "ETag": f'"{k}"'}
        good, cut = (200, body, headers), (200, body[:99], {"Content-Length": len(body)})
        paths.append(
            f"/datasets/flwrlabs/celeba/resolve/{entry['revision']}/" + entry["pattern"].format(k)
        )
        server.offer(paths[k], good, BUSY, cut, good)
    hub(server)
    monkeypatch.setitem(DATASETS["celeba"]["options"], "per_class", 1)
    for _ in range(2):
        assert load_dataset("celeba").samples[:, 0, 0, 0].tolist() == list(range(8))
    assert [path for path in server.asked if path in paths] == [paths[0]] * 4 + [paths[1]] * 4
    assert max(waits) >= 300


def test_the_retinas_must_come_in_the_published_numbers(server, tmp_path, lay_out, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("kagglehub.clients.get_kaggle_credentials", lambda: None)
    monkeypatch.setattr("kagglesdk.kaggle_http_client.get_endpoint", lambda env: server.url)
    service, answers = "/v1/datasets.DatasetApiService/", []
    for count in (1, 2):
        files = {f"Mild DR/{k}.png": b"" for k in range(count)}
        answers.append((200, lay_out(files, f"{count}.zip").read_bytes(), {}))
    described = json.dumps({"currentVersionNumber": 1}).encode()
    server.offer(service + "GetDataset", (200, described, {"Content-Type": "application/json"}))
    server.offer(
        service + "DownloadDataset",
        *[(s, b, {"Content-Type": "application/zip"}) for s, b, _ in answers],
    )
    download = partial(from_kaggle, tmp_path / "set", {}, "someone/retinas", {"Mild DR": 2})
    with pytest.raises(IsolectError, match=r"holds \{'Mild DR': 1\} images"):
        download()
    download()
    server.asked.clear()
    download()
    assert len(list((tmp_path / "set").rglob("*.png"))) == 2 and not server.asked
