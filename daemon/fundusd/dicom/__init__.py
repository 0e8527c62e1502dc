"""Reading DICOM files, and writing the objects that carry a result."""
