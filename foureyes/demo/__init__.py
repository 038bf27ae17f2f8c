"""A small web shop with an after-sales agent, for `foureyes demo`."""
