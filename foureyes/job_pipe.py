"""What a server and the process that runs one of its heavy jobs agree on."""

import struct

LENGTH = struct.Struct("!Q")
"""Comes before the pickled result."""
KEEP_PRIORITY = "--keep-priority"
STALL_SECONDS = 120
"""How long a client may leave its answer unread. A download keeps a database snapshot open."""
