"""From any file to upright pixels and a header."""
