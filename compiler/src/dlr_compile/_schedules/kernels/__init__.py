"""The loop nests. They know shapes and strides, and nothing of Relay graphs."""
