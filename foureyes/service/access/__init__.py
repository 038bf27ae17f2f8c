"""Who may come in: tenants, tokens and sign-in."""
