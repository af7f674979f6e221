"""From the nodes of a graph to claims that Z3 decides. Both whole graphs and single rewrites go through here."""
