"""Runs two sides on real inputs. Nothing here proves, and nothing else refutes."""
