"""The one write path: queue, lock, catch up, load, decide in memory, store, answer."""
