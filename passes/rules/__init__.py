"""The built-in rules, by family. Each says what a call might equal; none says when."""
