"""Twelve models as users bring them: seeded or published, and exported by their usual tools."""
