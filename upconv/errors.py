"""The one kind of error that is shown without a traceback."""


class UserError(Exception):
    """A fault in the command line, the data or the machine. The message says what to do."""
