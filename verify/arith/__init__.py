"""Integer formulas and their prover. Nothing here imports torch."""
