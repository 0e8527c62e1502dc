"""Training of the network. Everything here needs the `train` extra."""
