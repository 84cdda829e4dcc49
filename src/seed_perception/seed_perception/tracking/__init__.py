"""Follows fruit in a fixed frame, and fuses its views."""
