"""Who may do what. Nothing here touches a database or a clock."""
