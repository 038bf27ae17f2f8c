"""Cards in a chat, which follow an action, and the presses that vote on it."""
