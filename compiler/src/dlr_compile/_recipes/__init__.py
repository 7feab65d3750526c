"""Named ways to compile a user's model: a back end and a precision."""
