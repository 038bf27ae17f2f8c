"""What recorded conversations suggest for a first policy. A person accepts each line."""
