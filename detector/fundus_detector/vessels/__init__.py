"""Preparation and vessel analysis, which the classical methods share."""
