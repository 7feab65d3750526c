"""Times the fitting of 1080p frames beside OpenCV."""
