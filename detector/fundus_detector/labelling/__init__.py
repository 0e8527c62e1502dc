"""Making model labels for photographs that people have not labelled."""
