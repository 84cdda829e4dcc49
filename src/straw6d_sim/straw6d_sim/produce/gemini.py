"""Edits a UV map with a generative image model, as the PEAR paper does. The only module that uses Google's SDK."""

import io
import os
from typing import Any

import numpy as np
from PIL import Image

from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.images import refuse_oversized

MODEL = "gemini-2.5-flash-image"
PROMPT = (
    "This is the UV texture map of a {category}: its skin, unrolled, with the tip along the top edge and the stem end "
    "along the bottom. Repaint it as the photographic skin of a {category} that is {stage}. Keep the layout, fill the "
    "whole image, let the left and right edges join, and add no shading, highlights, background or text."
)
STAGES = (
    ("unripe", 0.0),
    ("just beginning to ripen", 0.25),
    ("half ripe", 0.5),
    ("nearly ripe", 0.75),
    ("perfectly ripe", 1.0),
    ("ripe, of an unusual cultivar", 1.0),
    ("ripe, with small scars and blemishes", 1.0),
    ("overripe and bruised", 1.0),
)
"""Words for the prompt, and the ripeness that the result is labelled with."""
_TIMEOUT_MS, _ATTEMPTS = 120_000, 4


class Gemini:
    def __init__(self, model: str) -> None:
        try:
            from google import genai
        except ImportError as error:
            raise InputError("--edit needs Google's SDK, which the `gemini` extra has") from error
        if not (os.environ.get("GEMINI_API_KEY") or os.environ.get("GOOGLE_API_KEY")):
            raise InputError("--edit needs an API key in the variable GEMINI_API_KEY")
        options: Any = {"timeout": _TIMEOUT_MS, "retry_options": {"attempts": _ATTEMPTS}}
        self._model, self._client = model, genai.Client(vertexai=False, http_options=options)

    def edit(self, image: Array, prompt: str) -> Array:
        """The repainted map, at the size of `image`."""
        # The SDK passes on the errors of whichever HTTP library it finds.
        with blame(f"--model {self._model}", Exception):
            contents: Any = [prompt, Image.fromarray(image)]
            config: Any = {"response_modalities": ["TEXT", "IMAGE"], "automatic_function_calling": {"disable": True}}
            reply = self._client.models.generate_content(model=self._model, contents=contents, config=config)
            pictures = [part.inline_data.data for part in reply.parts or () if part.inline_data]
            if not pictures or not pictures[-1]:
                raise InputError(f"returned no image: {reply.text or reply.prompt_feedback or 'no reason given'}")
            with Image.open(io.BytesIO(pictures[-1])) as picture:
                refuse_oversized(*picture.size)
                return _seamless(np.asarray(picture.convert("RGB").resize(image.shape[1::-1]), float))


def _seamless(image: Array) -> Array:
    """Fades each side into the other's mirror image, since models ignore the request that they join."""
    share = np.maximum(0.5 - 12 * np.linspace(0, 1, image.shape[1]), 0)
    return np.rint(image + (share + share[::-1])[:, None] * (image[:, ::-1] - image)).astype(np.uint8)
