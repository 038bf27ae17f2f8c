"""Recording conversations that happened without foureyes."""
