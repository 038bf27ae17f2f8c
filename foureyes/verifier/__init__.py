"""The one verifier, for a bundle and a database alike. It needs neither storage nor network."""
