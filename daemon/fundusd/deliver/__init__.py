"""The third stage: sending each destination its objects."""
