"""The compiler's own graph: a few kinds of node, on tensors whose shapes are expressions."""
