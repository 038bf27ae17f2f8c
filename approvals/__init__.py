"""The life of an action, as pure functions: `decide` makes events, and `evolve` applies them."""
