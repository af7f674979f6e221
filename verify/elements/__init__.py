"""The elements of tensors as terms, and how those terms reach Z3."""
