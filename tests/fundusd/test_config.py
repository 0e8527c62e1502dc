import re
import tomllib
from collections import ChainMap
from pathlib import Path

import pytest

from fundusd import config
from fundusd.config import Settings, load_settings
from fundusd.errors import UsageError

REFERENCE = Path(__file__).parents[2] / "deploy/fundusd.toml"
PACS = '[[destinations]]\nname = "pacs"\nae_title = "PACS"\nhost = "127.0.0.1"\nport = 104\n'
WEB = '[[destinations]]\nname = "web"\nurl = "http://pacs.example/dicom-web"\n'


def sender(title, address, name=None):
    return f'[[senders]]\nae_title = "{title}"\naddress = "{address}"\n' + (
        f'name = "{name}"\n' if name else ""
    )


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "f.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "f.toml")

    return load


def test_by_default_it_listens_on_loopback_and_keeps_everything_beside_the_file(load, tmp_path):
    settings = load("")
    assert settings.listen.host == settings.web.host == "127.0.0.1"
    assert (settings.storage.directory, settings.storage.keep_days) == (tmp_path / "state", None)
    assert load_settings(None).storage.directory == Path.cwd() / "state"


def test_a_file_saved_on_windows_reads_the_same_or_names_the_cause(load):
    assert load(PACS.replace("\n", "\r\n"), "utf-8-sig") == load(PACS)
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        load(PACS, "utf-16")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[listen]\nprot = 1", 'listen: unknown key "prot"; the nearest is "port"'),
        ("[[destination]]", 'the nearest is "destinations"'),
        ("[listen]\nport = 70000", "listen.port"),
        ("[listen\n", "not valid TOML"),
        ('listen.ae_title = "SEVENTEEN_LETTERS"', "1 to 16"),
        ('listen.host = "0.0.0.0"', "needs at least one [[senders]] entry"),
        ('listen.host = ""', "needs at least one [[senders]] entry"),
        ('listen.host = "::"\n[[senders]]\nae_title = "A"', "needs an address"),
        (PACS * 2, "twice"),
        (PACS + PACS.replace('"pacs"', '"other"'), "must say whose photographs"),
        (sender("A", "192.0.2.1") + sender("B", "192.0.2.2") + PACS, "must say whose photographs"),
        (sender("CAM1", "192.0.2.1") + PACS + 'senders = ["CAM"]', 'the nearest is "CAM1"'),
        (
            sender("A", "192.0.2.1") + sender("A", "192.0.2.2") + PACS + 'senders = ["A"]',
            "would be mixed",
        ),
        (
            sender("A", "192.0.2.0/24", "n") + sender("A", "192.0.2.2", "s"),
            "share an AE title and an address",
        ),
        (PACS + 'match = {StationNam = "X"}', 'the nearest is "StationName"'),
        (PACS + 'send = ["masks"]', "'mask'"),
        ('[[destinations]]\nname = "a"\nhost = "b"', "it needs ae_title and port"),
        (PACS + 'url = "https://a.example"', "a url takes no host"),
        (WEB + 'authorization = "Bearer x"', "must start with https://"),
        (WEB + 'authorization_file = "token"', "must start with https://"),
        (WEB + "tls = {}", "must start with https://"),
        (PACS + 'tls = {key = "k"}', "both certificate and key"),
        ('listen.tls = {certificate = "c", key = "k"}', "listen.tls.trust"),
        ('analysis.protocol = ["left"]', "'L macula'"),
        ("analysis.workers = 0", "shares a PostgreSQL"),
        ('storage.database = "mysql://a"', "postgresql://user"),
    ],
)
def test_wrong_or_unsafe_settings_are_refused_with_the_cause(load, text, cause):
    with pytest.raises(UsageError, match=re.escape(cause)):
        load(text)


def test_cameras_with_one_ae_title_are_told_apart_by_address(load):
    settings = load(sender("A", "192.0.2.0/25", "north") + sender("A", "192.0.2.200", "south"))
    callers = "192.0.2.9", "::ffff:192.0.2.200", "192.0.2.201", "127.0.0.1"
    assert [settings.sender_label("A", address) for address in callers] == [
        "north",
        "south",
        None,
        None,
    ]


def test_the_reference_settings_hold_every_key_and_show_the_true_defaults(load):
    text = re.sub(r"(?m)^# (\w+ = |\[\[\w+\]\]$)", r"\1", REFERENCE.read_text())
    given, settings = tomllib.loads(text), load(text)
    for name in Settings.model_fields:
        section, keys = getattr(settings, name), given[name]
        section, keys = (section[0], ChainMap(*keys)) if isinstance(keys, list) else (section, keys)
        assert set(keys) == set(type(section).model_fields)
    examples = {
        "storage": {"directory", "keep_days", "database"},
        "analysis": {"model", "mask_margin", "edge_margin", "protocol"},
        "listen": {"tls"},
        "web": {"tls"},
        "sources": True,
        "senders": True,
        "cameras": True,
        "destinations": True,
    }
    assert settings.model_dump(exclude=examples) == Settings().model_dump(exclude=examples)
    assert settings.destinations[0].send == config.DEFAULT_KINDS
