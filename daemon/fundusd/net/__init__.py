"""DICOM over the network."""
