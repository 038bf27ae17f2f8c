"""The chat services, each behind `ChatApp`."""
