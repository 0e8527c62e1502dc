"""Disc and fovea by kNN distance regression (Niemeijer, Abràmoff and van Ginneken 2009)."""
