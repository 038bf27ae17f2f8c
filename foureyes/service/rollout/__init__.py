"""Earning autonomy: importing history, trying a policy on it, and the evidence for a promotion."""
