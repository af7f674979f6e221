"""What each op means. Importing a family adds its ops to the table."""

from fxproof.verify.ops import (  # noqa: F401
    arithmetic,
    copies,
    factories,
    functions,
    indexing,
    logic,
    products,
    reductions,
    scalars,
    views,
)
