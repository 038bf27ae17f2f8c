"""Comparing another system's statement with what the ledger says that a tool did."""
