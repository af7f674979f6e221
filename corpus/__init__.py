"""Sample models, generated programs, and the runs that compare them."""
