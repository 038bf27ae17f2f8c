"""Erasing payloads, on request or by age, and the legal holds that prevent it."""
