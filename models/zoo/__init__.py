"""Models as users bring them: seeded or published, and exported by their usual tools."""
