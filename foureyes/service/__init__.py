"""The use cases. Each write is one transaction: load, decide, append, project."""
