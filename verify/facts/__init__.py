"""Questions about one graph, for people who write passes and kernels.

The sizes, layouts and bindings are those that the verifier's own obligations are made of.
"""

from fxproof.verify.facts.base import Fact
from fxproof.verify.facts.layouts import LayoutFacts
from fxproof.verify.facts.sizes import SizeFacts, Tiling
from fxproof.verify.facts.sources import SourceFacts, Stale

__all__ = ["Fact", "Facts", "Stale", "Tiling"]


class Facts(SizeFacts, LayoutFacts, SourceFacts):
    """Each answer holds for every size at which the graph runs, and adds no guard.

    Nodes added later are understood. After changing the arguments of a node, make a new `Facts`.
    """
