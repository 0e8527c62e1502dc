"""What the objects take over from their source."""

import io
import math
from datetime import UTC, datetime, timedelta

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ImageCms
from pydicom import dcmread, uid
from tests.rig import camera, reading
from tests.rig.pacs import Pacs, kind_of
from tests.rig.programs import validation_errors
from tests.rig.results import built

from fundus_detector import Detector
from fundusd.analysis.pipeline import analyse
from fundusd.header import pixel_aspect
from fundusd.objects.build import build_objects
from fundusd.objects.encoding import as_sent, encode, item
from fundusd.objects.origin import Origin

PROFILE = (
    ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes().replace(b"lcms", b"test")
)
ISSUER = {"UniversalEntityID": "2.25.7", "UniversalEntityIDType": "ISO"}


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_issuers_time_zone_profile_and_history_reach_the_pacs(running, serve, tmp_path, syntax):
    facility = item(LocalNamespaceEntityID="Süd".encode("latin-1"))
    source = camera.photograph(
        SpecificCharacterSet="ISO_IR 100",
        IssuerOfPatientIDQualifiersSequence=[item(**ISSUER, AssigningFacilitySequence=[facility])],
        IssuerOfAccessionNumberSequence=[item(**ISSUER)],
        PatientIdentityRemoved="YES",
        DeidentificationMethod=["Basic profile", "Dates kept"],
        TimezoneOffsetFromUTC="-0930",
        PatientOrientation=["L", "F"],
        LossyImageCompressionRatio="12.5",
        LossyImageCompressionMethod="ISO_10918_1",
        ICCProfile=PROFILE,
    )
    pacs = running(Pacs(syntaxes=[syntax]))
    daemon = serve(destinations=[pacs.destination()])
    daemon.send(source)
    daemon.settled()
    made = {kind_of(one): one for one in pacs.objects()}
    for one in made.values():
        assert validation_errors(camera.save(one, tmp_path / "made")) == []
        (qualifiers,) = one.IssuerOfPatientIDQualifiersSequence
        assert qualifiers.AssigningFacilitySequence[0].LocalNamespaceEntityID == "Süd"
        for issuer in (qualifiers, one.IssuerOfAccessionNumberSequence[0]):
            assert {keyword: issuer.get(keyword) for keyword in ISSUER} == ISSUER
        assert one.PatientIdentityRemoved == "YES"
        assert one.DeidentificationMethod == ["Basic profile", "Dates kept"]
        written = one.InstanceCreationDate + one.InstanceCreationTime + one.TimezoneOffsetFromUTC
        age = datetime.now(UTC) - datetime.strptime(written, "%Y%m%d%H%M%S%z")
        assert written.endswith("-0930") and abs(age) < timedelta(minutes=20)
    assert made["overlay"].ICCProfile == made["preview"].ICCProfile == PROFILE
    assert made["mask"].PatientOrientation == made["preview"].PatientOrientation == ["L", "F"]
    assert made["mask"].LossyImageCompressionRatio == 12.5
    first, second = made["preview"].LossyImageCompressionRatio
    assert first == 12.5 and 5 < second < 60
    assert made["preview"].LossyImageCompressionMethod == ["ISO_10918_1"] * 2


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=15)
@given(
    st.dictionaries(
        st.sampled_from(
            [
                *("TimezoneOffsetFromUTC", "PatientIdentityRemoved", "PatientOrientation"),
                *("LossyImageCompressionMethod", "ColorSpace", "AcquisitionDateTime"),
                *("ContentTime", "LongitudinalTemporalInformationModified"),
            ]
        ),
        st.sampled_from(["YES", "yes", "+2500", "-0000", "L\\", "é", "1\\2", "2027"])
        | st.text("0123456789.:+-\\ LF", max_size=18),
        min_size=4,
    ),
    st.binary(max_size=60),
)
def test_malformed_attributes_make_no_object_invalid(tmp_path_factory, attributes, profile):
    file = tmp_path_factory.getbasetemp() / "malformed.dcm"
    for one in built(header=camera.photograph(**attributes, ICCProfile=profile)).values():
        assert validation_errors(camera.save(one, file)) == []


@pytest.mark.parametrize(
    ("aspect", "attributes"),
    [(1.5, {"PixelAspectRatio": [3, 2]}), (0.8, {"PixelSpacing": [0.008, 0.01]})],
)
def test_oblong_pixels_give_the_true_distance_angle_and_outline(tmp_path, aspect, attributes):
    def analysed(header):
        return analyse(camera.save(header, tmp_path / "source"), Detector())

    clean = analysed(camera.photograph()).result.landmarks
    squeezed = cv2.resize(camera.retina(), None, fx=1, fy=1 / aspect, interpolation=cv2.INTER_CUBIC)
    analysis = analysed(source := camera.photograph(squeezed, **attributes))
    found = analysis.result.landmarks
    assert found.fovea.point == pytest.approx((clean.fovea.x, clean.fovea.y / aspect), abs=3)
    assert found.disc.diameter == pytest.approx(clean.disc.diameter, rel=0.03)
    assert found.disc_fovea.pixels == pytest.approx(clean.disc_fovea.pixels, rel=0.015)
    assert found.disc_fovea.degrees == pytest.approx(clean.disc_fovea.degrees, abs=0.7)

    made = build_objects(analysis, Origin(analysis.photograph.header, "site"), mask_margin=0.3)
    made = {kind: dcmread(io.BytesIO(encode(as_sent(one)))) for kind, one in made.items()}
    assert all(
        validation_errors(camera.save(one, tmp_path / "made")) == [] for one in made.values()
    )
    rows, columns = np.nonzero(reading.mask(made["mask"], source.SOPInstanceUID))
    assert (columns.mean(), rows.mean()) == pytest.approx(found.disc.point, abs=4)
    true_size = np.ptp(clean.disc.outline, axis=0) + 0.6 * clean.disc.diameter
    assert (np.ptp(columns), np.ptp(rows) * aspect) == pytest.approx(true_size, rel=0.04)
    measures = made["mask"].SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    assert measures.PixelSpacing == attributes.get("PixelSpacing", [aspect, 1])

    high, wide = made["overlay"].DisplayedAreaSelectionSequence[0].PresentationPixelAspectRatio
    assert high / wide == aspect
    layers = {one.GraphicLayer: one for one in made["overlay"].GraphicAnnotationSequence}
    ring = np.reshape(layers["ZONES"].GraphicObjectSequence[0].GraphicData, (-1, 2))
    radii = [math.hypot(x, y * aspect) for x, y in ring - 0.5 - found.fovea.point]
    assert radii == pytest.approx([found.disc.diameter] * len(ring), abs=0.1)
    assert made["preview"].Columns == camera.SIZE < made["preview"].Rows < 1.25 * camera.SIZE


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("spacing", [[0, 0], [1, 0], [1, 1e9], [-1, -1.5], ["nan", 1], [2], []])
def test_an_absurd_pixel_shape_counts_as_square(spacing):
    assert pixel_aspect(item(PixelSpacing=spacing)) == 1
