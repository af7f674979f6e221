"""Rules, the driver that applies the proved ones, and its record."""
