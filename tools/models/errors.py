"""The one error that callers are expected to handle."""


class ModelError(Exception):
    """A model could not be made. The message says why and is fit to show to a user."""
