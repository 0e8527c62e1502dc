"""The default method: small networks that find the posterior pole, locate, and look closer."""
