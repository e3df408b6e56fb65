"""Native sources: how they are made and combined, and how their batches become Python values."""
