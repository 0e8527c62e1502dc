import subprocess

import pytest
from tests.rig import camera
from tests.rig.certificates import Authority
from tests.rig.daemon import Daemon
from tests.rig.pacs import Orthanc
from tests.rig.ports import free_ports
from tests.rig.programs import need, run, until


@pytest.fixture(scope="module")
def papers(tmp_path_factory):
    ours, other = (Authority(tmp_path_factory.mktemp("tls") / "ca") for _ in range(2))
    return {
        "fundusd": ours.issue("fundusd"),
        "peer": ours.issue("peer"),
        "expired": ours.issue("expired", expired=True),
        "misnamed": ours.issue("misnamed", "other.example"),
        "stranger": other.issue("stranger") | {"trust": ours.file},
    }


def dcmtk(tls):
    return "+tls", tls["key"], tls["certificate"], "+cf", tls["trust"]


def test_only_a_caller_with_a_trusted_certificate_is_heard(serve, papers):
    daemon = serve(listen={"tls": papers["fundusd"]})
    file = daemon.file(camera.native())

    def send(*options):
        return run("storescu", *options, "127.0.0.1", daemon.port, file, check=False).returncode

    for options, cause in (
        (dcmtk(papers["expired"]), "its certificate is refused: certificate has expired"),
        (dcmtk(papers["stranger"]), "its certificate is refused: unable to get local issuer"),
        (("+tla", "+cf", papers["peer"]["trust"]), "peer did not return a certificate"),
        ((), "TLS failed: wrong version number"),
    ):
        assert send(*options)
        until(lambda cause=cause: cause in daemon.log, 10)
    assert not daemon.jobs()
    assert not send(*dcmtk(papers["peer"]))
    assert [job.verdict for job in daemon.settled()] == ["ok"]


@pytest.mark.parametrize(
    ("theirs", "ours", "cause"),
    [
        ("peer", "fundusd", None),
        ("expired", "fundusd", "its certificate is refused: certificate has expired"),
        ("misnamed", "fundusd", "its certificate is refused: IP address mismatch"),
        ("stranger", "fundusd", "its certificate is refused: unable to get local issuer"),
        ("peer", "expired", "refused our certificate"),
    ],
)
def test_a_destination_gets_nothing_unless_both_certificates_hold(
    serve, papers, tmp_path, theirs, ours, cause
):
    (port,), stored = free_ports(1), tmp_path / "stored"
    stored.mkdir()
    with subprocess.Popen(
        [need("storescp"), *dcmtk(papers[theirs]), "-od", stored, str(port)]
    ) as pacs:
        try:
            place = {"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": port}
            daemon = serve(destinations=[place | {"tls": papers[ours]}])
            daemon.send(camera.photograph())
            if cause:
                until(lambda: cause in daemon.log, 20)
                assert cause in daemon.command("check", status=1).stdout
            else:
                daemon.settled()
        finally:
            pacs.kill()
    assert len(list(stored.iterdir())) == (0 if cause else 4)
    assert {d.state for d in daemon.jobs()[0].deliveries} == {"pending" if cause else "sent"}


def test_orthanc_and_fundusd_fetch_deliver_and_commit_over_tls_both_ways(running, papers, tmp_path):
    daemon, theirs = Daemon(tmp_path), papers["peer"]
    modality = {"AET": "FUNDUSD", "Host": "127.0.0.1", "Port": daemon.port, "UseDicomTls": True}
    orthanc = Orthanc(
        tmp_path / "orthanc",
        DicomModalities={"fundusd": modality},
        DicomTlsEnabled=True,
        DicomTlsCertificate=theirs["certificate"],
        DicomTlsPrivateKey=theirs["key"],
        DicomTlsTrustedCertificates=theirs["trust"],
    )
    daemon.configure(
        listen={"tls": papers["fundusd"]},
        destinations=[orthanc.destination(tls=papers["fundusd"], commit=True)],
    )
    running(orthanc), running(daemon)
    run(
        "storescu",
        "-xy",
        *dcmtk(theirs),
        "127.0.0.1",
        orthanc.port,
        daemon.file(camera.photograph()),
    )
    daemon.command("fetch", "--since", "2027-01-01", "--until", "2027-01-01")
    (job,) = daemon.settled()
    assert [d.state for d in job.deliveries] == ["committed"] * 4


def test_a_key_that_does_not_fit_stops_the_start_and_is_named(papers, tmp_path):
    daemon = Daemon(tmp_path, listen={"tls": papers["fundusd"] | {"key": papers["peer"]["key"]}})
    assert "they are no pair" in daemon.command("serve", status=2).stderr
    assert "they are no pair" in daemon.command("check", status=1).stdout
