"""The tests, and what every process that they start inherits."""

import os
import sys

# The tests start hundreds of processes. Many images set this, and each would then compile anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
