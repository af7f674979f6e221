"""Single rewrites of a live graph: proposed, proved, and only then built."""

from fxproof.verify.rewriting.model import Call
from fxproof.verify.rewriting.plans import Plan
from fxproof.verify.rewriting.rewriter import Rewriter

__all__ = ["Call", "Plan", "Rewriter"]
