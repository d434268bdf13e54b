"""A user's mistakes. Each message is one plain sentence that names the cause."""


class DllmTtsError(Exception):
    """The base of every error that is the caller's to fix."""


class AudioError(DllmTtsError):
    """A clip cannot be read, or holds too little speech."""


class TextError(DllmTtsError):
    """A text has nothing to say, is too long, or is in a script that the model does not speak."""


class SettingError(DllmTtsError):
    """A setting is outside its range."""


class ModelError(DllmTtsError):
    """A model cannot be found or loaded."""


class FormatError(DllmTtsError):
    """A trace or an evaluation list is damaged, or comes from a newer version."""


class OutputError(DllmTtsError):
    """A result cannot be written where or how it was asked for."""


class VoiceError(DllmTtsError):
    """A voice's name is unknown, is taken or cannot be used, or the library is full."""


class BusyError(DllmTtsError):
    """A server has as many callers, or holds as many files, as it takes."""


class ProjectError(DllmTtsError):
    """A project has no such line, take or speaker, or has lines that are still to be spoken."""
