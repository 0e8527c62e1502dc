"""The OHIF viewer in Chromium, showing what an Orthanc holds."""

import http.client
import json
import threading
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from tests.rig.programs import need, until

from fundus_detector.transform import Transform

APP = Path(__file__).parents[2] / ".ohif" / "dist"
# The package's own settings name a public server.
_CONFIG = {
    "extensions": [],
    "modes": [],
    "maxNumberOfWebWorkers": 1,
    "investigationalUseDialog": {"option": "never"},
    "showErrorDetails": "always",
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": {
                "qidoRoot": "/dicom-web",
                "wadoRoot": "/dicom-web",
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "enableStudyLazyLoad": True,
                "omitQuotationForMultipartRequest": True,
                "bulkDataURI": {"enabled": True},
            },
        }
    ],
}
_CHROMIUM = [
    *("--use-gl=angle", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"),
    *("--disable-background-networking", "--disable-component-update"),
]

# Each label follows its shape: a polyline, a line, or the last stroke to an arrow's tip.
_MARKS = """layer => [...layer.querySelectorAll('g')].map(label => {
    const shape = label.previousElementSibling;
    const points = shape.points ?? [{x: shape.x2.baseVal.value, y: shape.y2.baseVal.value}];
    return [label.textContent, [...points].map(point => [point.x, point.y])];
})"""


@dataclass(frozen=True)
class View:
    """What the viewport shows, brought to the pixels of the picture that should be in it."""

    pixels: np.ndarray
    marks: list[tuple[str, np.ndarray]]
    """Each label, with the points of its shape."""


class _Site(SimpleHTTPRequestHandler):
    """OHIF's files and Orthanc's DICOMweb, under one origin."""

    def do_GET(self):
        if self.path.startswith("/dicom-web/"):
            orthanc = http.client.HTTPConnection("127.0.0.1", self.server.orthanc.http)
            headers = {name: self.headers[name] for name in ("Host", "Accept")}
            orthanc.request("GET", self.path, headers=headers)
            reply = orthanc.getresponse()
            self._reply(reply.status, reply.getheader("Content-Type"), reply.read())
            orthanc.close()
        elif self.path == "/app-config.js":
            self._reply(200, "text/javascript", f"window.config = {json.dumps(_CONFIG)}".encode())
        else:
            if self.path.startswith("/viewer"):
                self.path = "/index.html"
            super().do_GET()

    def _reply(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Ohif:
    def __init__(self, orthanc):
        if not APP.exists():
            pytest.skip("OHIF is not installed; .ci/run fetches it")
        self._orthanc, self._chromium = orthanc, need("chromium")
        self.errors = []

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Site, directory=APP))
        self._server.orthanc = self._orthanc
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self._playwright = sync_playwright().start()
        browser = self._playwright.chromium.launch(executable_path=self._chromium, args=_CHROMIUM)
        self.page = browser.new_page(
            viewport={"width": 1500, "height": 780}, service_workers="block"
        )
        self.page.set_default_timeout(180_000)
        self.page.add_init_script("localStorage.shownTours = '[\"basicViewerTour\"]'")
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        return self

    def stop(self):
        self._playwright.stop()
        self._server.shutdown()
        self._server.server_close()

    def open_study(self, study_uid):
        port = self._server.server_port
        self.page.goto(f"http://127.0.0.1:{port}/viewer?StudyInstanceUIDs={study_uid}")

    def series(self, number):
        """Its entry in the study's list."""
        entries = self.page.locator("[data-cy^=study-browser-thumbnail]")
        return entries.filter(has_text=f"S:{number}")

    def show(self, number, picture, ready):
        """Open a series as a grader does, and wait until it shows this picture and is `ready`."""
        self.series(number).dblclick()

        def shown():
            assert not self.errors
            # It offers to track a report's measurements, or to edit a mask.
            decline = self.page.get_by_role("button", name="No", exact=True)
            decline.evaluate_all("buttons => buttons.forEach(button => button.click())")
            view = self._view(*picture.shape[1::-1])
            # Marks cover some of it.
            alike = view and np.percentile(cv2.absdiff(view.pixels, picture), 70) < 4
            return alike and ready(view) and view

        return until(shown, 120, 0.5)

    def _view(self, width, height):
        layer = self.page.locator("svg.svg-layer")
        if not (box := layer.bounding_box()):
            return None
        marks = layer.evaluate(_MARKS)
        screen = cv2.imdecode(np.frombuffer(self.page.screenshot(clip=box), np.uint8), 1)
        # The picture is centred, and as large as fits.
        scale = min(box["width"] / width, box["height"] / height)
        corner = np.array([box["width"] - scale * width, box["height"] - scale * height]) / 2
        to_screen = Transform.reduction(scale, *corner - 0.5)
        return View(
            to_screen.resample(np.ascontiguousarray(screen[..., ::-1]), width, height),
            [(label, to_screen.inverse.points(np.array(points) - 0.5)) for label, points in marks],
        )
