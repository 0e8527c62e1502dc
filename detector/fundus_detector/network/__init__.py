"""The default method: a small network that locates, and a second one that looks closer."""
