"""Amazon's package reports its use from here. This one has only the switches."""

from dlr.counter.phone_home import PhoneHome

__all__ = ["PhoneHome"]
