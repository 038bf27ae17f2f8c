"""Policies: reading, starting, testing, simulating and applying one."""
