"""The use cases. Each write is one transaction: load, decide, append, project.

The modules here carry an action from its proposal to its result. Each subpackage is one topic more.
"""
