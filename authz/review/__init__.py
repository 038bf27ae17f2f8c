"""Reading a well-formed policy for what its author cannot have meant, or may not have."""
