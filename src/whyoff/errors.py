"""The one exception that whyoff raises on purpose."""


class InputError(Exception):
    """A wrong call or an input that cannot be read. The message says what to do about it."""
