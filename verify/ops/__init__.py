"""What each op means. Importing a family adds its ops to the table."""

from fxproof.verify.ops import (  # noqa: F401
    arithmetic,
    choices,
    composites,
    copies,
    factories,
    functions,
    indexing,
    logic,
    products,
    reductions,
    rows,
    scalars,
    scatters,
    statistics,
    views,
    windows,
)
