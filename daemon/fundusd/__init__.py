"""Receives fundus photographs over DICOM and returns their landmarks to the PACS."""

__version__ = "0.1.0"
