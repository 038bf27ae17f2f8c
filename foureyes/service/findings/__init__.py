"""Findings: what deserves a second look, though every single call was in order."""
