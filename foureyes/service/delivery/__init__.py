"""What the relay needs: who follows the log, how far each has got, and where it may send."""
