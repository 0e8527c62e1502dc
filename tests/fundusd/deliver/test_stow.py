import base64
import io
import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydicom import dcmread, uid
from tests.campaign.accounts import data_set_digest
from tests.rig import camera
from tests.rig.certificates import Authority
from tests.rig.pacs import Orthanc, dicomweb, kind_of
from tests.rig.programs import run, until

from fundusd.config import Destination, MutualTls
from fundusd.deliver.cstore import Form, UnreachableError
from fundusd.deliver.stow import connect_web
from fundusd.net.tls import server_context
from fundusd.objects.encoding import item

JSON, XML = "application/dicom+json; charset=utf-8", "application/dicom+xml"


def test_orthanc_gets_every_object_once_it_is_back(running, serve, tmp_path):
    web = dicomweb() | {"AuthenticationEnabled": True}
    orthanc = Orthanc(tmp_path / "orthanc", **web, RegisteredUsers={"a": "secret"})
    place = {
        "name": "web",
        "url": f"http://127.0.0.1:{orthanc.http}/dicom-web",
        "authorization": "Basic " + base64.b64encode(b"a:secret").decode(),
        "send": ["report", "mask", "overlay", "preview", "original"],
    }
    daemon = serve(destinations=[place])
    daemon.send(source := camera.photograph())
    until(lambda: "destination web is down" in daemon.get("/health"))
    running(orthanc)
    assert [d.state for d in daemon.settled()[0].deliveries] == ["sent"] * 5
    daemon.command("check")
    daemon.configure(destinations=[place | {"authorization": "Basic eDp5"}])
    assert "HTTP 401 Unauthorized" in daemon.command("check", status=1).stdout

    orthanc.stop()
    (files,) = running(Orthanc(tmp_path / "orthanc")).studies().values()
    by_kind = {kind_of(dcmread(io.BytesIO(file))): file for file in files}
    assert sorted(by_kind) == sorted(place["send"]) and "secret" not in daemon.log
    assert data_set_digest(by_kind["original"]) == data_set_digest(daemon.file(source).read_bytes())


def listed(**sequences):
    entries = {
        key: [item(ReferencedSOPInstanceUID="2.25.1", **more)] for key, more in sequences.items()
    }
    return json.dumps(item(**entries).to_json_dict())


def in_xml(sequence, tag, representation, value):
    return (
        '<NativeDicomModel xmlns="http://dicom.nema.org/PS3.19/models/NativeDICOM">'
        f'<DicomAttribute tag="{sequence}" vr="SQ"><Item number="1">'
        f'<DicomAttribute tag="{tag}" vr="{representation}"><Value number="1">{value}</Value>'
        "</DicomAttribute></Item></DicomAttribute></NativeDicomModel>"
    )


def failed(reason):
    return listed(FailedSOPSequence={"FailureReason": reason})


@pytest.mark.parametrize(
    ("status", "kind", "body", "outcome"),
    [
        (200, JSON, listed(ReferencedSOPSequence={}), "sent"),
        (202, JSON, listed(ReferencedSOPSequence={"WarningReason": 0xB000}), "sent"),
        (200, JSON, failed(0xA700), "pending .* A700"),
        (200, JSON, failed(0), "pending .* lists it as failed"),
        (202, JSON, failed(0xC000), "refused .* C000"),
        (409, JSON, failed(0x0110), "pending .* 0110"),
        (409, JSON, failed(0x0122), "refused .* 0122"),
        # Azure's DICOM conformance statement, "Store failure reason codes".
        (409, JSON, failed(45070), "refused .* already has its UID"),
        (409, JSON, failed(45071), "pending .* B00F"),
        (409, JSON, failed(0x0111), "refused .* already has its UID"),
        (202, JSON, listed(ReferencedSOPSequence={"WarningReason": 45070}), "refused .* already"),
        (200, XML, in_xml("00081199", "00081155", "UI", "2.25.1"), "sent"),
        (409, XML, in_xml("00081198", "00081197", "US", 0x0110), "pending .* 0110"),
        (200, "text/html", "<p>Please log in", "pending .* does not list it"),
        (200, JSON, "{broken", "pending .* does not list it"),
        (415, "text/plain", "", "refused .* 415"),
        (500, "text/plain", "", "pending .* 500"),
        (429, "text/plain", "", "down .* 429"),
        (404, "text/plain", "", "down .* 404"),
        (307, "text/plain", "", "down .* 307"),
    ],
)
def test_only_an_object_that_the_reply_lists_as_stored_counts_as_sent(
    tmp_path, status, kind, body, outcome
):
    answer, calls = post(tmp_path, status, kind, body)
    assert re.match(outcome, answer) and calls == ["/rs/studies"]


def test_https_needs_both_certificates_to_hold(tmp_path):
    authority, stored = Authority(tmp_path / "ca"), listed(ReferencedSOPSequence={})
    good, expired = authority.issue("good"), authority.issue("old", expired=True)
    for theirs, ours, outcome in (
        (good, good, "sent"),
        (expired, good, "down .* certificate has expired"),
        (good, None, "down .* its certificate is refused"),
        (good, expired, "down"),
    ):
        answer, calls = post(tmp_path, 200, JSON, stored, theirs, ours)
        assert re.match(outcome, answer) and len(calls) == (outcome == "sent")


def post(folder, status, kind, body, theirs=None, ours=None):
    """Send one file to a server that gives this reply."""
    calls = []

    class Reply(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append(self.rfile.read(int(self.headers["Content-Length"])) and self.path)
            self.send_response_only(status)
            for name, value in {
                "Content-Type": kind,
                "Content-Length": len(body),
                "Location": "/elsewhere",
            }.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

    file = camera.save(camera.photograph(SOPInstanceUID="2.25.1"), folder / "a.dcm")
    with ThreadingHTTPServer(("127.0.0.1", 0), Reply) as server:
        if theirs:
            server.socket = server_context(MutualTls(**theirs)).wrap_socket(server.socket, True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"{'https' if theirs else 'http'}://127.0.0.1:{server.server_port}/rs"
        with connect_web(Destination(name="web", url=url, tls=ours)) as link:
            try:
                answer = link.store(file, Form.of(file, "original"))
            except UnreachableError as error:
                answer = "down", error
        server.shutdown()
    return "{} {}".format(*answer), calls


def test_an_object_under_which_the_line_drops_holds_up_no_other(serve):
    class Choke(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            stored = dcmread(io.BytesIO(body[body.index(b"DICM") - 128 : body.rindex(b"\r\n--")]))
            if kind_of(stored) != "report":
                reply = listed(ReferencedSOPSequence={}).replace("2.25.1", stored.SOPInstanceUID)
                self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: {JSON}\r\n\r\n{reply}".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Choke) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        daemon = serve(
            destinations=[{"name": "web", "url": f"http://127.0.0.1:{server.server_port}"}]
        )
        daemon.send(camera.photograph())
        until(lambda: [d.state for d in daemon.jobs()[0].deliveries] == ["pending", *["sent"] * 3])
        server.shutdown()


@contextmanager
def archive(*replies):
    """Gives each reply's status, headers and body in turn, and lists the requests."""
    requests = []

    class Reply(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.file = body[body.index(b"DICM") - 128 : body.rindex(b"\r\n--")]
            self.time = time.monotonic()
            status, headers, content = replies[min(len(requests), len(replies) - 1)]
            requests.append(self)
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Reply) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {"name": "web", "url": f"http://127.0.0.1:{server.server_port}"}, requests
        server.shutdown()


def store(place, file):
    with connect_web(Destination(**place)) as link:
        return link.store(file, Form.of(file, "original"))


def test_a_busy_archive_is_left_alone_for_as_long_as_it_asks_and_a_duplicate_of_ours_is_sent(serve):
    replies = (429, {"Retry-After": 4}, ""), (409, {}, failed(45070)), (409, {}, failed(0x0111))
    with archive(*replies) as (place, requests):
        daemon = serve(destinations=[place | {"send": ["report", "mask"]}])
        daemon.send(camera.photograph())
        assert [delivery.state for delivery in daemon.settled()[0].deliveries] == ["sent"] * 2
    assert len(requests) == 3 and requests[1].time - requests[0].time >= 4


@pytest.mark.parametrize(
    ("asked", "seconds"),
    [("120", 120), ("Mon, 04 Jan 2021 10:02:00 GMT", 120), ("9" * 400, 3600), ("soon", 0)],
)
def test_retry_after_is_seconds_or_a_date_by_the_servers_clock(tmp_path, asked, seconds):
    headers = {"Retry-After": asked, "Date": "Mon, 04 Jan 2021 10:00:00 GMT"}
    with archive((503, headers, "")) as (place, _), pytest.raises(UnreachableError) as busy:
        store(place, camera.save(camera.photograph(), tmp_path / "file"))
    assert busy.value.wait == seconds


def test_a_token_is_read_from_its_file_for_each_request_and_is_in_no_message(tmp_path):
    file, token = camera.save(camera.photograph(), tmp_path / "file"), tmp_path / "token"
    with (
        archive((200, {}, "")) as (place, requests),
        connect_web(Destination(**place, authorization_file=token)) as link,
    ):
        for content in ("Bearer first\n", "second\r\n"):
            token.write_text(content)
            link.store(file, Form.of(file, "original"))
        for content in ("", "secret\nHost: elsewhere"):
            token.write_text(content)
            with pytest.raises(UnreachableError, match=r"token must hold one line of ASCII$"):
                link.store(file, Form.of(file, "original"))
        token.unlink()
        with pytest.raises(UnreachableError, match="token cannot be read"):
            link.probe()
    assert [one.headers["Authorization"] for one in requests] == ["Bearer first", "Bearer second"]


@pytest.mark.parametrize("written", ["+ti", "+tb"])
def test_an_original_in_a_syntax_that_dicomweb_forbids_goes_as_explicit_vr(tmp_path, written):
    plain = camera.save(camera.native(camera.retina()[:8, :8]), tmp_path / "plain")
    run("dcmconv", written, plain, tmp_path / "file")
    with archive((200, {}, "")) as (place, requests):
        store(place, tmp_path / "file")
    got = dcmread(io.BytesIO(requests[0].file))
    assert got.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
    assert [one.value for one in got] == [one.value for one in dcmread(plain)]
