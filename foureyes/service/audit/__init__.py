"""Reading and proving the record: traces, stats, checkpoints, exports and verification."""
