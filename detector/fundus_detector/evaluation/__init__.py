"""Measuring a method against labelled photographs."""
