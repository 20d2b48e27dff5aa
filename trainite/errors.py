class UserError(Exception):
    """Something that the user can put right. It is shown as one message, without a traceback."""
