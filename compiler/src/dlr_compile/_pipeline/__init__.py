"""The stages in order: from the source that a user names to a finished folder."""
