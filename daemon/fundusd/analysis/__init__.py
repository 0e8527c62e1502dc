"""From a file to a result, and the forms in which a result is stored and shown."""
