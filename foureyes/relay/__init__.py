"""Carrying the log to other systems, and notes from them."""
