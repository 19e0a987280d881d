"""Advice about a model's settings. It is stored and shown on pages, so it names no flag until a command adds one."""

AFTER_PAIRING = "Then restart the dashboard, or your program"
RAISE_TIMEOUT = "Raise the timeout"
GIVE_SAMPLING = "Only a command can give it again"


def with_flags(message: str) -> str:
    """The message as a command prints it."""
    return (
        message.replace(AFTER_PAIRING, "Or name the key's variable with --api-key-env")
        .replace(RAISE_TIMEOUT, "Raise --timeout")
        .replace(GIVE_SAMPLING, "Give it again with --sampling")
    )


def with_arguments(message: str) -> str:
    """The message as a Python program is told it."""
    message = message.replace(AFTER_PAIRING, "Or name the key's variable with api_key_env=")
    return message.replace(RAISE_TIMEOUT, "Raise timeout=")


def for_python(error: BaseException) -> BaseException:
    """Rewords an error for the Python program that is about to get it."""
    reworded = with_arguments(str(error))
    if reworded != str(error):
        error.args = (reworded,)
    return error
