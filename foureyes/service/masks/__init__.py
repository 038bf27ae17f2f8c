"""Keeping masked values from people, wherever those values occur."""
