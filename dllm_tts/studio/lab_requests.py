"""What the lab's script may ask of the server."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from dllm_tts.errors import SettingError


class Fetch(BaseModel):
    action: Literal["recordings", "offers", "lessons", "spoken"]


class Speak(BaseModel):
    action: Literal["speak"]
    model: str
    text: str
    voice: str
    seed: str
    settings: dict[str, Any]


class Vary(BaseModel):
    action: Literal["vary"]
    run: str
    preset: Literal["serial", "blocks", "whole"] | None = None
    settings: dict[str, Any] = {}


class Redraw(BaseModel):
    action: Literal["redraw"]
    run: str
    block: NonNegativeInt


class Hear(BaseModel):
    action: Literal["hear"]
    run: str
    block: NonNegativeInt
    steps: PositiveInt


class Reopen(BaseModel):
    action: Literal["reopen"]
    name: str
    gzip: str  # in base64
    voice: str


class Save(BaseModel):
    action: Literal["save"]
    run: str
    kind: Literal["png", "svg", "pdf", "gif", "json", "html", "class"]


Asked = Fetch | Speak | Vary | Redraw | Hear | Reopen | Save
_ASKED: TypeAdapter[Asked] = TypeAdapter(Annotated[Asked, Field(discriminator="action")])


def understood(request: object) -> Asked:
    try:
        return _ASKED.validate_python(request)
    except ValidationError as error:
        raise SettingError("The lab did not understand that; reload the page.") from error
