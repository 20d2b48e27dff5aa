"""A model behind an OpenAI-compatible endpoint."""

import asyncio
import json
import os
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any

import openai

from lm.replies import Deliver, Reply
from lm.settings import Settings
from training.errors import UserError

LONGEST_WAIT = 3600  # seconds; if Retry-After asks for more, it is better to stop and resume later
# OpenAI, vLLM, llama.cpp and others each have their own words for it.
TOO_LONG = re.compile(r"context[ _](length|size|window)|maximum model length|(prompt|input) is too long", re.IGNORECASE)


class TransientError(Exception):
    """Another attempt may succeed, after the wait that the server asked for."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        self.reason, self.wait = reason, wait


def retry_after(headers: Mapping[str, str]) -> float:
    """The header holds seconds or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0


class RemoteModel:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.model, self.options = settings, settings.model, settings.endpoint
        # Taken out of the environment, so that no process that we start, such as ClearML's, can record it.
        self.key = os.environ.pop(self.options.key_variable, "").strip()
        if not re.fullmatch(r"[!-~]*", self.key):
            raise UserError("The API key holds spaces or characters outside ASCII. See endpoint.key_variable.")
        self.resume_at = 0.0  # a Retry-After holds back all requests, not only the one that got it

    def __call__(self, prompts: list[str], deliver: Deliver) -> None:
        asyncio.run(self.ask_all(prompts, deliver))

    async def ask_all(self, prompts: list[str], deliver: Deliver) -> None:
        waiting, failures = enumerate(prompts), list[UserError]()

        async def work(client: openai.AsyncOpenAI) -> None:
            # After a failure nothing new is asked, but replies on their way are paid for, so they are still stored.
            while not failures and (job := next(waiting, None)):
                try:
                    deliver(job[0], await self.ask(client, job[1]))
                except UserError as error:
                    failures.append(error)

        assert self.model.url, "without one, the client would use its public default"
        # Retries and the time limit are ours: the client's miss a damaged body, and a reply that trickles in.
        client = openai.AsyncOpenAI(base_url=self.model.url, api_key=self.key or "none", max_retries=0, timeout=None)
        async with client:
            await asyncio.gather(*(work(client) for _ in range(self.options.concurrency)))
        if failures:
            raise failures[0]

    async def ask(self, client: openai.AsyncOpenAI, prompt: str) -> Reply:
        attempts = count(1)
        while True:
            while (pause := self.resume_at - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            try:
                return await self.ask_once(client, prompt)
            except TransientError as error:
                if error.wait > LONGEST_WAIT:
                    raise self.failure(f"{error.reason}, and asks to wait {error.wait:.0f} s") from None
                if (attempt := next(attempts)) > self.options.retries:
                    raise self.failure(f"{error.reason} (attempt {attempt} of {attempt})") from None
                self.resume_at = max(self.resume_at, time.monotonic() + error.wait)
                await asyncio.sleep(min(2 ** (attempt - 1), 60) * random.uniform(0.25, 0.5))

    async def ask_once(self, client: openai.AsyncOpenAI, prompt: str) -> Reply:
        optional = {"temperature": self.model.temperature, "reasoning_effort": self.model.reasoning_effort}
        request: dict[str, Any] = {name: value for name, value in optional.items() if value is not None}
        request[self.options.budget_field] = self.model.max_tokens
        try:
            async with asyncio.timeout(self.options.timeout):
                response = await client.chat.completions.with_raw_response.create(
                    model=self.model.name, messages=[{"role": "user", "content": prompt}], **request
                )
        except TimeoutError:
            raise TransientError(f"sent no reply within endpoint.timeout={self.options.timeout:g} s") from None
        except openai.APIConnectionError as error:
            raise TransientError(f"could not be reached, or broke off: {self.quote(repr(error.__cause__))}") from None
        except openai.APIStatusError as error:
            status, said = error.status_code, self.quote(error.response.text)
            if status in (401, 403):  # without the server's words, which may show a part of the key
                advice = "Check the key in" if self.key else "Put a key in"
                raise self.failure(f"denied access ({status}). {advice} ${self.options.key_variable}") from None
            if status in (408, 409, 429) or status >= 500:
                raise TransientError(f"answered {status}: {said}", retry_after(error.response.headers)) from None
            if status == 413 or TOO_LONG.search(error.response.text):
                return Reply("", "too_long")
            if "content_filter" in error.response.text:
                return Reply("", "refused")
            raise self.failure(f"answered {status}: {said}") from None
        try:
            return self.read(json.loads(response.content))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise TransientError(f"sent something other than a finished reply: {self.quote(response.text)}") from None

    def read(self, completion: Any) -> Reply:
        message, reason = completion["choices"][0]["message"], completion["choices"][0]["finish_reason"]
        text = (message.get("refusal") or message.get("content") or "").strip()
        if len(self.key) >= 8:  # a placeholder such as "1" could be part of a right answer
            text = text.replace(self.key, "[key]")
        # Some servers run past the context or cut the prompt to fit, and only their count of its tokens shows it.
        prompt_tokens = (completion.get("usage") or {}).get("prompt_tokens") or 0
        if self.settings.context_length and prompt_tokens >= self.settings.context_length:
            return Reply("", "too_long")
        if message.get("refusal") or reason == "content_filter":
            return Reply(text, "refused")
        if reason in (None, "error", "abort"):
            raise ValueError("the server gave up")
        return Reply(text, "out_of_tokens" if reason == "length" else "stop")

    def quote(self, text: str) -> str:
        """A server's words, without the key in any spelling, or the URL's path if it could be a secret."""
        if self.key:  # JSON and URLs escape punctuation
            parts = (char if char.isalnum() else rf"(?:\\*{re.escape(char)}|%\w\w|\\u\w{{4}})" for char in self.key)
            text = re.sub("".join(parts), "[key]", text)
        for part in (self.model.url or "").split("/")[3:]:
            text = text.replace(part, "[path]") if len(part) >= 8 else text
        return repr(" ".join(text.split())[:300])

    def failure(self, reason: str) -> UserError:
        return UserError(f"The endpoint at {self.model.origin} {reason}.")
