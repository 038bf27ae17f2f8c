"""What belongs to no tenant: the database, its roles, the keys and the server's vital signs."""
