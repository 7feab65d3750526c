"""The kernel that turns a camera's frames into a network's image."""
