"""Random programs, aimed at rewrites: what they are, how they are drawn and how they shrink."""
