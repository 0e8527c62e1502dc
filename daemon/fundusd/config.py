"""The settings file. `deploy/fundusd.toml` describes every key."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address, ip_network
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from fundusd.errors import UsageError
from fundusd.limits import SECONDS

ResultKind = Literal["report", "mask", "overlay", "preview"]
Kind = Literal[ResultKind, "original"]
View = Literal["R macula", "R disc", "R temporal", "L macula", "L disc", "L temporal"]
DEFAULT_KINDS: tuple[Kind, ...] = get_args(ResultKind)


def _ae_title(value: str) -> str:
    value = value.strip()
    if not (0 < len(value) <= 16 and value.isascii() and value.isprintable()) or "\\" in value:
        raise ValueError("an AE title is 1 to 16 plain ASCII characters, without a backslash")
    return value


def _beside_settings(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or Path.cwd()) / path)


def _attribute(keyword: str) -> str:
    from pydicom.datadict import keyword_dict

    if keyword not in keyword_dict and not re.fullmatch(r"[0-9A-Fa-f]{4},[0-9A-Fa-f]{4}", keyword):
        raise ValueError(f'"{keyword}" is no DICOM keyword or tag{_nearest(keyword, keyword_dict)}')
    return keyword


def _nearest(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), 1, 0)
    return f'; the nearest is "{close[0]}"' if close else ""


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_header_value(value: str) -> bool:
    """Whether an HTTP header can hold this as it is."""
    return value.isascii() and value.isprintable() and value == value.strip()


def _postgresql(url: SecretStr) -> SecretStr:
    from sqlalchemy import exc, make_url

    with suppress(exc.ArgumentError, ValueError):
        if make_url(url.get_secret_value()).get_backend_name() in ("postgresql", "postgres"):
            return url
    raise ValueError("write it as postgresql://user:password@host/database")


def _web_address(url: SecretStr) -> SecretStr:
    with suppress(ValidationError):
        parts = HttpUrl(url.get_secret_value())
        if parts.password and parts.scheme != "https" and not is_loopback(parts.host or ""):
            raise ValueError("with a password, it must start with https://")
        return SecretStr(url.get_secret_value().rstrip("/"))
    raise ValueError("write it as http://host:8042, the address of Orthanc's REST API")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


AeTitle = Annotated[str, AfterValidator(_ae_title)]
Name = Annotated[str, Field(pattern=r"^[\w .-]{1,32}$")]
Port = Annotated[int, Field(ge=1, le=65535)]
Place = Annotated[Path, AfterValidator(_beside_settings)]
Protocol = Annotated[tuple[View, ...], BeforeValidator(_listed)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, validate_default=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f'unknown key "{key}"{_nearest(key, cls.model_fields)}')
        return given


class ServerTls(_Section):
    certificate: Place
    key: Place


class MutualTls(ServerTls):
    trust: Place


class ClientTls(_Section):
    trust: Place | None = None
    certificate: Place | None = None
    key: Place | None = None
    server_name: str | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _key_goes_with_certificate(self) -> Self:
        if bool(self.key) != bool(self.certificate):
            raise ValueError("give both certificate and key, or neither")
        return self


class Listen(_Section):
    ae_title: AeTitle = "FUNDUSD"
    host: str = "127.0.0.1"
    port: Port = 11112
    silence_seconds: float = Field(default=60, gt=0)
    tls: MutualTls | None = None


class Storage(_Section):
    directory: Place = Path("state")
    database: Annotated[SecretStr, AfterValidator(_postgresql)] | None = None
    reserve_mb: int = Field(default=512, ge=1)
    keep_days: float | None = Field(default=None, gt=0)


class Web(_Section):
    host: str = "127.0.0.1"
    port: Port = 8104
    tls: ServerTls | None = None


class Analysis(_Section):
    method: Literal["network", "regression", "shape"] = "network"
    model: Place | None = None
    workers: int = Field(default=2, ge=0, le=256)
    time_limit_seconds: float = Field(default=SECONDS, gt=0)
    mask_margin: float | None = Field(default=None, ge=0, le=2)
    edge_margin: float | None = Field(default=None, ge=0, le=4)
    report_class: Literal["enhanced", "comprehensive"] = "enhanced"
    protocol: Protocol = ()
    position_only: bool = False


class Camera(_Section):
    """A camera with a protocol of its own."""

    name: str = Field(min_length=1)
    protocol: Protocol


class Sender(_Section):
    ae_title: AeTitle
    address: IPvAnyNetwork | None = None
    name: Name | None = None
    protocol: Protocol | None = None
    archive: bool = False
    catch_up: Annotated[SecretStr, AfterValidator(_web_address)] | None = None

    @property
    def label(self) -> str:
        """What destinations, listings and metrics call it."""
        return self.name or self.ae_title

    def is_at(self, address: str) -> bool:
        peer = ip_address(address)
        peer = getattr(peer, "ipv4_mapped", None) or peer
        return peer in self.address if self.address else peer.is_loopback


class Peer(_Section):
    """What fundusd calls."""

    name: Name
    ae_title: AeTitle | None = None
    host: str = ""
    port: Port | None = None
    tls: ClientTls | None = None
    timeout_seconds: float = Field(default=30, gt=0)

    def _with_address(self) -> Self:
        if missing := [key for key in ("ae_title", "host", "port") if not getattr(self, key)]:
            raise ValueError(f"it needs {' and '.join(missing)}")
        return self


class Source(Peer):
    @model_validator(mode="after")
    def _can_be_called(self) -> Self:
        return self._with_address()


class Destination(Peer):
    url: HttpUrl | None = None
    authorization: SecretStr | None = None
    authorization_file: Place | None = None
    commit: bool = False
    commit_seconds: float = Field(default=3600, gt=0)
    send: Annotated[tuple[Kind, ...], BeforeValidator(_listed), Field(min_length=1)] = DEFAULT_KINDS
    senders: Texts | None = None
    match: dict[Annotated[str, AfterValidator(_attribute)], Texts] = {}

    @model_validator(mode="after")
    def _can_be_called(self) -> Self:
        if not self.url:
            if self.authorization or self.authorization_file:
                raise ValueError("authorization goes with a url")
            return self._with_address()
        if self.host or self.port or self.commit or (self.tls and self.tls.server_name):
            raise ValueError("a url takes no host, port, commit or server_name")
        if self.url.username or self.url.query or self.url.fragment:
            raise ValueError("a url takes no user, query or fragment; use authorization")
        secret = self.authorization.get_secret_value() if self.authorization else ""
        if secret and self.authorization_file:
            raise ValueError("give authorization or authorization_file, not both")
        if not is_header_value(secret):
            raise ValueError("authorization must be one line of ASCII, without spaces at its ends")
        is_remote = not is_loopback((self.url.host or "").strip("[]"))
        exposed = (secret or self.authorization_file) and is_remote
        if self.url.scheme != "https" and (self.tls or exposed):
            raise ValueError("with tls or authorization, the url must start with https://")
        return self

    def serves(self, sender: str) -> bool:
        return self.senders in (None, ("all",)) or sender in (self.senders or ())


class Settings(_Section):
    listen: Listen = Listen()
    storage: Storage = Field(default={})  # type: ignore[assignment]
    web: Web = Web()
    analysis: Analysis = Analysis()
    senders: tuple[Sender, ...] = ()
    cameras: tuple[Camera, ...] = ()
    destinations: tuple[Destination, ...] = ()
    sources: tuple[Source, ...] = ()

    @property
    def archives(self) -> set[str]:
        """The senders that keep what they send. Entries that share a name must all say so."""
        return {s.label for s in self.senders} - {s.label for s in self.senders if not s.archive}

    @property
    def has_protocol(self) -> bool:
        """Whether any study is judged by its fields."""
        own = *(s.protocol for s in self.senders), *(c.protocol for c in self.cameras)
        return bool(self.analysis.protocol or any(own))

    def protocol_of(self, sender: str, camera: str) -> tuple[View, ...]:
        """The fields that a study should have: by its camera, or else its sender, or else all."""
        own = [c.protocol for c in self.cameras if c.name == camera]
        own += [s.protocol for s in self.senders if s.label == sender and s.protocol is not None]
        return own[0] if own else self.analysis.protocol

    def sender_label(self, ae_title: str, address: str) -> str | None:
        """Who is calling; None for one who is not allowed to."""
        if not self.senders:
            return ae_title
        return next(
            (s.label for s in self.senders if s.ae_title == ae_title and s.is_at(address)), None
        )

    @model_validator(mode="after")
    def _someone_analyses(self) -> Self:
        if not (self.analysis.workers or self.storage.database):
            raise ValueError("workers = 0 is only for a node that shares a PostgreSQL database")
        return self

    @model_validator(mode="after")
    def _senders_can_be_told_apart(self) -> Self:
        if not is_loopback(self.listen.host):
            if not self.senders:
                raise ValueError(
                    f'listening on "{self.listen.host}" needs at least one [[senders]] entry'
                )
            if vague := next((sender for sender in self.senders if not sender.address), None):
                raise ValueError(f'sender "{vague.label}" needs an address')
        named = {label for d in self.destinations for label in d.senders or ()}
        for one, other in combinations(self.senders, 2):
            if one.label == other.label and one.label in named and not (one.name and other.name):
                raise ValueError(
                    f'two senders are called "{one.label}", so their patients would be mixed. '
                    "Give each a name; the same name if they are one site"
                )
            here, there = (s.address or ip_network("127.0.0.0/8") for s in (one, other))
            if one.ae_title == other.ae_title and one.label != other.label and here.overlaps(there):
                raise ValueError(
                    f'senders "{one.label}" and "{other.label}" share an AE title and an address'
                )
        return self

    @model_validator(mode="after")
    def _destinations_say_whose_patients_they_get(self) -> Self:
        labels = {sender.label for sender in self.senders}
        names = [destination.name for destination in self.destinations]
        for destination in self.destinations:
            where = f'destination "{destination.name}"'
            if names.count(destination.name) > 1:
                raise ValueError(f"{where} is there twice")
            if destination.senders == () or (
                not destination.senders and max(len(self.senders), len(names)) > 1
            ):
                raise ValueError(
                    f'{where} must say whose photographs it gets: senders = ["…"], or "all"'
                )
            if labels and destination.senders != ("all",):
                for label in set(destination.senders or ()) - labels:
                    raise ValueError(
                        f'{where} names the unknown sender "{label}"{_nearest(label, labels)}'
                    )
        return self


def load_settings(path: Path | None) -> Settings:
    if path is None:
        return Settings()
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Settings.model_validate(given, context=path.absolute().parent)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from error
    except RecursionError:
        raise UsageError(f"{path} is not valid TOML: it is nested too deeply.") from None
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            where = ".".join(
                str(p + 1 if isinstance(p, int) else p) for p in fault["loc"] if p != "[key]"
            )
            message = fault["msg"].removeprefix("Value error, ")
            lines.append(": ".join(filter(None, (str(path), where, message))))
        raise UsageError("\n".join(lines)) from error
