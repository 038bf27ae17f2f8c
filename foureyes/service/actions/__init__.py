"""An action from its proposal to its result, the notes around it, and waiting for it."""
