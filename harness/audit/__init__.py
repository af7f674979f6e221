"""What folded, what did not, and why: the record, and the ways to collect it and to show it."""
