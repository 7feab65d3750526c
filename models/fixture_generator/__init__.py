"""Makes the small committed models in `models/fixtures`."""
