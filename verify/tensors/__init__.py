"""What a meaning works on: symbolic layouts, and tensors as functions from an index to an element."""
