"""Estimates for processors with more cores than were at hand."""
