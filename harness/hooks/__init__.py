"""Watches FX passes as they run, and has each rewrite proved or refuted."""
