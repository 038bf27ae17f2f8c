"""The append-only log. It knows nothing of actions or projections."""
