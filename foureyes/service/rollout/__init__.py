"""Changing how far agents are trusted: proposed policies, promotions and holds."""
