"""What a person is shown, and the decisions that they then make."""
