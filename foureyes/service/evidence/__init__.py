"""What an auditor is given: signed checkpoints, proofs and exports."""
