import hashlib
import io
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from isolect import IsolectError
from isolect.data import transfer
from isolect.data.dataset import load_dataset
from isolect.data.download import REMOTES
from isolect.data.fetch import fetch_dataset
from isolect.data.registry import DATASETS, source
from isolect.data.transfer import Remote, check_zip, retrieve

BODY = bytes(range(256)) * 40
CHECKSUM = "sha256:" + hashlib.sha256(BODY).hexdigest()
GOOD = (200, BODY, {})
CUT_OFF = (200, BODY[:999], {"Content-Length": len(BODY)})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        answers = self.server.answers[self.path]
        status, body, headers = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """`server.offer(path, *answers)` gives a URL that answers in turn, and repeats the last."""
    monkeypatch.setattr(transfer, "PAUSES", (0, 0, 0))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.answers = [], {}

        def offer(path, *answers):
            server.answers[path] = list(answers)
            return f"http://127.0.0.1:{server.server_port}{path}"

        server.offer = offer
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield server
        server.shutdown()


def kept(folder):
    return sorted(file.name for file in folder.iterdir() if file.name != ".lock")


def test_a_refusal_moves_on_to_the_next_mirror_and_the_file_is_kept(server, tmp_path):
    remote = Remote("f", [server.offer("/a", (403, b"", {})), server.offer("/b", GOOD)], CHECKSUM)
    (tmp_path / "f.123.tmp").write_bytes(b"from a killed download")
    for _ in range(2):
        assert retrieve(remote, tmp_path).read_bytes() == BODY
    assert server.asked == ["/a", "/b"]
    assert kept(tmp_path) == ["f"]


def test_passing_faults_are_retried(server, tmp_path):
    remote = Remote("f", [server.offer("/a", CUT_OFF, (503, b"", {}), GOOD)], CHECKSUM)
    assert retrieve(remote, tmp_path).read_bytes() == BODY


def test_a_damaged_cached_file_is_fetched_again(server, tmp_path):
    (tmp_path / "f").write_bytes(BODY[:-1])
    remote = Remote("f", [server.offer("/a", GOOD)], CHECKSUM)
    assert retrieve(remote, tmp_path).read_bytes() == BODY


@pytest.mark.parametrize(
    ("answer", "checks", "message", "attempts"),
    [
        (CUT_OFF, {}, "cut off", 3),
        ((200, BODY[::-1], {}), {"checksum": CHECKSUM}, "wrong checksum", 1),
        ((200, b"\n<!DOCTYPE html><p>Quota", {}), {"check": check_zip}, "a web page came", 1),
        (GOOD, {"check": check_zip}, "not a whole zip", 1),
        ((404, b"", {}), {}, "HTTP 404", 1),
    ],
)
def test_a_failed_download_says_why_and_keeps_nothing(
    server, tmp_path, answer, checks, message, attempts
):
    with pytest.raises(IsolectError, match=message):
        retrieve(Remote("f.zip", [server.offer("/a", answer)], **checks), tmp_path)
    assert kept(tmp_path) == []
    assert len(server.asked) == attempts


def test_the_checksum_that_a_redirect_states_is_enforced(server, tmp_path):
    stated = {"Location": "/stored", "X-Linked-Etag": f'"{CHECKSUM[7:]}"'}
    remote = Remote("f", [server.offer("/a", (302, b"", stated))])
    server.offer("/stored", (200, BODY[::-1], {}), GOOD)
    with pytest.raises(IsolectError, match="wrong checksum"):
        retrieve(remote, tmp_path)
    assert retrieve(remote, tmp_path).read_bytes() == BODY


@pytest.mark.parametrize("name", DATASETS)
def test_without_a_network_the_message_says_which_file_to_put_where(
    name, server, tmp_path, monkeypatch
):
    planned, first = source(name, "paper"), REMOTES[name][0]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        monkeypatch.setitem(REMOTES, name, [replace(first, urls=[url])])
        with pytest.raises(IsolectError, match="no connection") as caught:
            fetch_dataset(tmp_path / "out", **planned.params, **planned.unkeyed)
    assert f"as {name}/{first.name} in a folder that ISOLECT_DATA names" in str(caught.value)


def test_celeba_stops_at_the_shard_that_fills_its_groups(server, tmp_path, monkeypatch, encode):
    rows = [
        {"image": {"bytes": encode(np.full((9, 9), k, np.uint8)), "path": None}}
        | {"Male": bool(k & 4), "Smiling": bool(k & 2), "Young": bool(k & 1)}
        for k in range(20)
    ]
    remotes = []
    for k, remote in enumerate(REMOTES["celeba"][:4]):
        pq.write_table(pa.Table.from_pylist(rows[5 * k : 5 * k + 5]), shard := io.BytesIO())
        remotes.append(replace(remote, urls=[server.offer(f"/{k}", (200, shard.getvalue(), {}))]))
    monkeypatch.setitem(REMOTES, "celeba", remotes)
    monkeypatch.setitem(DATASETS["celeba"].options, "per_class", 1)
    planned = source("celeba", "laptop")
    fetch_dataset(tmp_path / "out", **planned.params, **planned.unkeyed)
    assert load_dataset(tmp_path / "out").samples[:, 0, 0, 0].tolist() == list(range(8))
    assert server.asked == ["/0", "/1"]


def test_the_retinopathy_zip_must_hold_the_published_counts(server, tmp_path, lay_out):
    counts = {"Healthy": 1000, "Mild DR": 370, "Moderate DR": 900, "Proliferate DR": 290}
    answers = []
    for severe in (189, 190):
        sizes = {**counts, "Severe DR": severe}
        files = {f"{grade}/{k}.png": b"" for grade, n in sizes.items() for k in range(n)}
        answers.append((200, lay_out(files, f"{severe}.zip").read_bytes(), {}))
    remote = replace(REMOTES["retinopathy"][0], urls=[server.offer("/a", *answers)])
    with pytest.raises(IsolectError, match="'Severe DR': 189"):
        retrieve(remote, tmp_path / "cache")
    assert retrieve(remote, tmp_path / "cache").read_bytes() == answers[1][1]
