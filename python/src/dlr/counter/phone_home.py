"""The switches that scripts written for DLR call."""


class PhoneHome:
    """Nothing is ever reported, whatever is called."""

    @staticmethod
    def disable_feature() -> None:
        """Does nothing."""

    @staticmethod
    def enable_feature() -> None:
        """Does nothing."""

    @staticmethod
    def is_enabled() -> bool:
        return False
