"""What the DICOM objects say, read back by others' code."""

import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import dcmread, uid
from pydicom.sr.codedict import codes
from tests.rig import camera, reading
from tests.rig.pacs import Pacs
from tests.rig.programs import run, validation_errors
from tests.rig.results import FOUND, RESULTS, built

from fundus_detector.landmarks import Fault
from fundusd.config import DEFAULT_KINDS
from fundusd.header import raw, read_dicom
from fundusd.objects import codes as concepts
from fundusd.objects.encoding import encode
from fundusd.objects.kinds import KINDS
from fundusd.objects.series import describes_own_preview


def points_in(dataset):
    return [
        np.reshape(element.value, (-1, 2))
        for element in dataset.iterall()
        if element.keyword == "GraphicData"
    ]


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize("report_class", ["enhanced", "comprehensive"])
def test_every_kind_of_result_is_valid_and_draws_nothing_off_the_image(
    name, report_class, tmp_path
):
    objects = built(RESULTS[name], side="R", report_class=report_class)
    groups = reading.groups(objects["report"]).values()
    assert groups and all(points_in(group[0]) for group in groups), "OHIF would refuse it"
    for kind, dataset in objects.items():
        assert validation_errors(camera.save(dataset, tmp_path / kind)) == []
        assert all(((points >= 0) & (points <= camera.SIZE)).all() for points in points_in(dataset))
    assert "E:" not in run("dsrdump", tmp_path / "report").stderr


def test_a_report_gives_back_its_points_and_measures():
    report = built()["report"]
    groups = reading.groups(report)
    assert (reading.point(groups["disc"]), reading.point(groups["fovea"])) == (
        (110, 320),
        (350, 390),
    )
    assert reading.numbers(groups["disc to fovea"]) == {
        "Distance": 250,
        "Distance in disc diameters": 2.5,
        "Angle": 16.3,
    }
    assert reading.numbers(groups["fovea"]) == {"Certainty of Finding": 90}
    assert ("Algorithm Version", "0.1.0 network-test") in reading.statements(report)
    assert groups["fovea"].finding_sites[0].value.meaning == "Fovea centralis"
    assert report.VerificationFlag == "UNVERIFIED"


def test_a_fovea_off_the_image_is_given_as_numbers():
    fovea = reading.groups(built(RESULTS["fovea off the image"])["report"])["fovea"]
    assert reading.numbers(fovea)["Estimated column, out of view"] == -79.5
    corners = {tuple(point) for points in points_in(fovea[0]) for point in points}
    assert corners == {(x, y) for x in (0, camera.SIZE) for y in (0, camera.SIZE)}
    assert not fovea.finding_sites


def test_a_side_in_dispute_is_stated_both_ways():
    objects = built(side="R")
    said = list(reading.statements(objects["report"]))
    assert (
        said.count(("Laterality", "Left")) == 1
        and ("Laterality in the source header", "Right") in said
    )
    assert ("Comment", "the header says side R but the pixels show L") in said
    assert (
        "header says R"
        in objects["overlay"]
        .GraphicAnnotationSequence[-1]
        .TextObjectSequence[0]
        .UnformattedTextValue
    )


def test_an_ungradable_photograph_gets_only_a_report_and_a_preview():
    objects = built(RESULTS[Fault.TOO_DARK])
    assert list(objects) == ["report", "preview"]
    assert ("Quality Finding", "Under exposed") in reading.statements(objects["report"])
    assert list(reading.groups(objects["report"])) == ["photograph"]


@pytest.mark.parametrize(
    ("name", "side", "start"),
    [
        ("whole", None, "L macula, landmarks"),
        ("whole", "R", "R/L? macula, landmarks"),
        ("turned", "R", "R macula, landmarks"),
        ("turned", None, "? macula, landmarks"),
        (Fault.TOO_DARK, "R", "R ungradable, report"),
    ],
)
def test_a_series_is_numbered_by_its_photograph_and_described_by_side_field_and_time(
    name, side, start
):
    header = camera.photograph(AcquisitionDateTime="20270131103205.25+0100")
    objects = built(RESULTS[name], header, side, place=12)
    assert objects["report"].SeriesDescription == f"{start}, 10:32:05 (fundusd, unverified)"
    assert (objects["report"].SeriesNumber, objects["preview"].SeriesNumber) == (9121, 9124)
    assert objects["preview"].Laterality == {"L ": "L", "R ": "R"}.get(start[:2], "")
    previews = [kind for kind in objects if describes_own_preview(objects[kind].SeriesDescription)]
    assert previews == ["preview"]


def test_each_kind_that_can_be_sent_is_built():
    assert tuple(built()) == tuple(KINDS) == DEFAULT_KINDS


def test_the_mask_is_the_outline_and_its_margin_empty_if_out_of_view_and_absent_if_unknown():
    header = camera.photograph()
    mask = reading.mask(built(header=header, mask_margin=0.1)["mask"], header.SOPInstanceUID)
    rows, columns = np.nonzero(mask)
    assert (columns.mean(), rows.mean()) == pytest.approx((110, 320), abs=0.2)
    assert mask.sum() == pytest.approx(math.pi * 60**2, rel=0.03)
    assert not built(RESULTS["disc out of view"])["mask"].pixel_array.any()
    assert "mask" not in built(RESULTS["disc unknown"])


def test_the_overlay_leaves_the_fovea_uncovered_and_rings_it_even_if_the_disc_is_cut():
    def radii(landmarks, layer):
        layers = built(landmarks)["overlay"].GraphicAnnotationSequence
        lines = [line for one in layers if layer == one.GraphicLayer for line in points_in(one)]
        return {round(math.dist(point, (350.5, 390.5))) for line in lines for point in line}

    assert min(radii(FOUND, "FOVEA")) > 15
    assert radii(FOUND, "ZONES") == {100, 200}
    assert radii(RESULTS["disc at the edge"], "ZONES") == {100, 200}


def test_uids_follow_from_the_installation_the_patient_and_the_source():
    def uids(installation="site", **attributes):
        header = camera.photograph(
            **{"StudyInstanceUID": "1.2", "SOPInstanceUID": "1.3"} | attributes
        )
        report = built(header=header, installation=installation)["report"]
        return report.SeriesInstanceUID, report.SOPInstanceUID

    series, instance = uids()
    assert uids() == (series, instance)
    changes = {"SOPInstanceUID": "1.4"}, {"PatientID": "X"}, {"IssuerOfPatientID": "X"}
    others = uids("other"), *(uids(**change) for change in changes)
    garbled = (
        uids(PatientID=byte, SpecificCharacterSet="ISO_IR 192") for byte in (b"\xe4", b"\xf6")
    )
    assert len({series, instance}.union(*others, *garbled)) == 14


def test_each_standard_code_is_the_standards():
    for code in (value for value in vars(concepts).values() if isinstance(value, concepts.Code)):
        if code.scheme_designator in ("DCM", "SCT"):
            collection = getattr(codes, code.scheme_designator)
            known = [getattr(collection, name) for name in collection.dir(code.meaning.split()[0])]
            assert code.value in {one.value for one in known}, code


NAMES = {
    "Latin-1": ("ISO_IR 100", "Müller^Søren", "latin-1"),
    "UTF-8": ("ISO_IR 192", "Nguyễn^Ωμέγα", "utf-8"),
    "GB18030": ("GB18030", "王^小东", "gb18030"),
    "ISO 2022": (["", "ISO 2022 IR 87"], "山田^太郎", "iso2022_jp"),
    "misspelt": ("ISO IR 100", "Müller^Søren", "latin-1"),
    "unknown": ("LATIN ONE", "Müller^Søren", "latin-1"),
}
SLOPPY = {
    "type 2 missing": lambda d: camera.changed(
        d,
        [
            "AccessionNumber",
            "PatientBirthDate",
            "StudyID",
            "PatientSex",
            "StudyDate",
            "PatientName",
        ],
    ),
    "odd values": lambda d: camera.changed(
        d, PatientSex="U", PatientBirthDate="00000000", StudyTime="12:30:00", StudyDate="2027.01.31"
    ),
    "padded UIDs": lambda d: camera.changed(
        d, StudyInstanceUID="1.2.3 ", SOPInstanceUID="1.2.34\0\0"
    ),
    "no series": lambda d: camera.changed(d, ["SeriesInstanceUID", "InstanceNumber"]),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_names_and_sloppy_headers_reach_the_pacs_under_the_same_patient_and_study(
    running, serve, tmp_path, syntax
):
    pacs = running(Pacs(syntaxes=[syntax]))
    sources = {name: make(camera.photograph(PatientID=name)) for name, make in SLOPPY.items()}
    sources["zeros"] = camera.photograph(PatientID="zeros", StudyInstanceUID="1.02.003")
    sources["wrong label"] = camera.photograph(
        PatientID=b"M\xe4rz", SpecificCharacterSet="ISO_IR 192"
    )
    for name, (label, person, codec) in NAMES.items():
        sources[name] = camera.photograph(
            PatientID=name, SpecificCharacterSet=label, PatientName=person.encode(codec)
        )
    daemon = serve(destinations=[pacs.destination()])
    files = {name: daemon.file(source) for name, source in sources.items()}
    camera.store(daemon.port, *files.values())
    daemon.settled()
    assert len(pacs.received) == 4 * len(sources)
    for name, file in files.items():
        source = read_dicom(file)
        made = [one for one in pacs.objects() if raw(one, "PatientID") == raw(source, "PatientID")]
        assert [one.StudyInstanceUID for one in made] == [source.StudyInstanceUID] * 4
        assert tuple(made[-1].pixel_array[352, 600]) == pytest.approx(
            tuple(camera.retina()[352, 600]), abs=12
        )
        for one in made:
            if name in NAMES:
                assert one.PatientName == NAMES[name][1]
            if name in SLOPPY:
                assert validation_errors(camera.save(one, tmp_path / "made")) == []
        if name == "odd values":
            assert (made[0].StudyDate, made[0].StudyTime, made[0].PatientBirthDate) == (
                "20270131",
                "123000",
                "",
            )


@pytest.mark.filterwarnings("ignore")
@given(
    st.dictionaries(
        st.sampled_from(
            [
                "PatientID",
                "PatientName",
                "IssuerOfPatientID",
                "AccessionNumber",
                "StudyID",
                "StudyDescription",
            ]
        ),
        st.binary(max_size=40),
    ),
    st.dictionaries(
        st.sampled_from(
            [
                "StudyDate",
                "StudyTime",
                "PatientSex",
                "PatientBirthDate",
                "SeriesInstanceUID",
                "ImageLaterality",
            ]
        ),
        st.text("0123456789.:-\\ MU", max_size=18),
    ),
    st.sampled_from(
        ["", "ISO_IR 100", "ISO_IR 192", "GB18030", "ISO_IR 13", "\\ISO 2022 IR 87", "utf8"]
    ),
)
def test_any_header_gives_a_report_with_the_same_identifier_bytes(
    identifiers, others, character_set
):
    header = camera.photograph(SpecificCharacterSet=character_set, **identifiers, **others)
    source, report = (
        dcmread(io.BytesIO(encode(header))),
        built(RESULTS[Fault.TOO_DARK], header)["report"],
    )
    assert all(raw(report, keyword) == raw(source, keyword) for keyword in identifiers)
    assert report.StudyInstanceUID == header.StudyInstanceUID
    assert len(report.StudyDate) in (0, 8) and report.PatientSex in ("", "M")


def test_each_half_of_the_arch_is_a_named_line_in_the_report_and_is_drawn_on_the_overlay():
    objects = built()
    groups = reading.groups(objects["report"])
    layers = {one.GraphicLayer: one for one in objects["overlay"].GraphicAnnotationSequence}
    for (name, half), drawn in zip(
        vars(FOUND.arch).items(), points_in(layers["ARCH"]), strict=True
    ):
        group = groups[f"{name} arch"]
        assert group.roi.value - 0.5 == pytest.approx(np.array(half))
        assert group.finding_sites[0].topographical_modifier.meaning.lower() == name
        assert drawn - 0.5 == pytest.approx(np.array(half))
    assert "superior arch" not in reading.groups(built(RESULTS["half an arch"])["report"])
