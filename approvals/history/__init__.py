"""What a call takes from the calls and messages before it: facts, `said` and grounded values."""
