"""What would make a skipped fold fire, in the words of the user's code."""
