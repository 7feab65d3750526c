"""Camera frames as a model's input: options, pixel formats, geometry and arithmetic."""
