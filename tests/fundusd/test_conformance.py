"""The conformance statement's tables, held to the code."""

import re
from pathlib import Path

from pydicom import uid

from fundusd import limits
from fundusd.admin.check import forms_by_kind
from fundusd.admin.retrieve import FIND, MOVE
from fundusd.deliver import cstore, stow
from fundusd.deliver.commitment import COMMITMENT
from fundusd.images import scope
from fundusd.net.association import MOST_UNANSWERED
from fundusd.objects import codes
from fundusd.receive import scp

TEXT = (Path(__file__).parents[2] / "docs/conformance.md").read_text()


def section(title):
    """Down to the next heading of any rank."""
    return TEXT.partition(f"# {title}\n")[2].partition("\n#")[0]


def uids(title):
    rows = re.findall(r"\| ([^|]+) \| `(1\.2\.840\.10008[\d.]+)`", section(title))
    assert [name for name, number in rows if name != uid.UID(number).name] == []
    return {number for _, number in rows}


def test_each_section_lists_the_classes_and_syntaxes_that_the_code_uses_there():
    kinds = [*forms_by_kind("enhanced").items(), *forms_by_kind("comprehensive").items()]
    forms = [form for kind, form in kinds if kind != "original"]
    assert uids("Receiving") == {*scope.ANALYSED_CLASSES, cstore.VERIFICATION}
    assert uids("Pixels") == {*scope.DECODED_SYNTAXES}
    assert uids("Sending") == {one for form in forms for one in (form.sop_class, *form.syntaxes)}
    assert uids("Storage commitment") == {COMMITMENT.sop_class}
    assert uids("Query and retrieve") == {FIND.sop_class, MOVE.sop_class}


def test_it_lists_the_image_types_that_are_skipped():
    listed = set(re.findall(r"`([A-Z]+)`", section("Receiving")))
    assert listed == {"MONTAGE", *scope.ONE_COLOUR, *scope.OTHER_LIGHT}


def test_it_lists_the_statuses_that_the_receiver_gives():
    given = 0, scp.OUT_OF_RESOURCES, scp.WRONG_CLASS, scp.NOT_UNDERSTOOD, scp.NOT_AUTHORISED
    assert {int(one, 16) for one in re.findall(r"`(\w{4})`", section("Answers"))} == {*given}


def test_every_status_that_a_pacs_could_give_ends_as_the_table_says():
    rows = re.findall(r"^\| ([^|]+) \| `(sent|refused)`", section("Sending"), re.M)
    stated = [
        (re.compile(pattern.replace("x", ".")), state)
        for answers, state in rows
        for pattern in re.findall(r"\b[0-9A-F][0-9A-Fx]{3}\b", answers)
    ]
    own = cstore.Form(uid.EnhancedSRStorage)
    for status in range(2**16):
        state = next((s for pattern, s in stated if pattern.match(f"{status:04X}")), "pending")
        assert cstore.verdict(status, own)[0] == state, hex(status)


def test_it_lists_the_http_statuses_by_what_they_lead_to():
    rows = [line.split("|")[1] for line in section("STOW-RS").splitlines() if line.startswith("|")]
    listed = [{*map(int, found)} for row in rows if (found := re.findall(r"\b[45]\d\d\b", row))]
    assert listed == [{*stow.REFUSAL}, {*stow.NOT_LET_IN, *stow.WRONG_ADDRESS}, {*stow.BUSY}]


def test_it_lists_the_private_codes():
    known = vars(codes).values()
    private = [
        one for one in known if getattr(one, "scheme_designator", "") == codes.PRIVATE_SCHEME
    ]
    listed = re.findall(r"\| `([A-Z_]+)` \| ([^|]+) \|", section("Private codes"))
    assert set(listed) == {(code.value, code.meaning) for code in private}


def test_it_states_the_limits():
    for limit in (
        f"{limits.INSTANCE_BYTES >> 20} MB an instance",
        f"{limits.HEADER_ITEMS:,} sequence items or {limits.HEADER_ATTRIBUTES:,} attributes",
        f"{limits.PIXELS // 10**6} megapixels",
        f"{limits.SECONDS} s for a photograph",
        f"{limits.ASSOCIATIONS} associations, and {limits.SPARE_ASSOCIATIONS} more",
        f"fewer than {limits.SPARE_FOR_AN_ADDRESS}",
        f"{limits.WAITING_CALLERS} connections",
        f"{MOST_UNANSWERED} requests",
        f"{limits.PDU_BYTES >> 20} MB PDUs",
    ):
        assert limit in section("Limits")
