"""foureyes: an event-sourced audit and approval backend for AI agents."""
