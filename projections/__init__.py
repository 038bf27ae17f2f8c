"""Tables derived from events, and their queries. They hold no payload text."""
