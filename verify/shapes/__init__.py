"""The bridge from torch's symbolic sizes and their ShapeEnv to terms and premises."""
