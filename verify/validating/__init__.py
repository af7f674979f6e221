"""`validate` and `validate_pass`: trace or copy both sides, try to prove them equal, then try to refute."""
