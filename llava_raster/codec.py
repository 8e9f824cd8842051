"""Conversations as token spans. Labels come from the spans, so no text is ever tokenised twice and compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from transformers import PreTrainedTokenizerBase

from llava_raster.template import QUIET, REPORT, Conversation

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Encoded:
    """A conversation in tokens. The verdict and the answers are supervised; each answer ends with the terminator."""

    prompt: Tokens
    verdict: Tokens = ()
    answers: tuple[Tokens, ...] = ()


class Codec:
    """Turns conversations into tokens and answers back into text, for one tokenizer and one raster size."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, raster: Tokens, chat: bool) -> None:
        """`raster` is the run of placeholders that one raster fills; `chat` wraps prompts in the LLM's chat format."""
        self.tokenizer, self.raster, self.chat = tokenizer, raster, chat and bool(tokenizer.chat_template)
        self.terminator = self._end_of_turn()
        self.report, self.quiet = self._text(REPORT)[0], self._text(QUIET)[0]
        self._frame = cache(self._frame_of)

    def encode(self, conversation: Conversation, with_raster: bool = True) -> Encoded:
        """Lay out the task, the raster, the question and the reply, in that order."""
        before, after = self._frame(conversation.task)
        question = f"\n{conversation.question}" if self.chat and with_raster else conversation.question
        return Encoded(
            prompt=before + (self.raster if with_raster else ()) + self._text(question) + after,
            verdict=self._text(conversation.verdict)[:1],
            answers=tuple((*self._text(answer), self.terminator) for answer in conversation.answers),
        )

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def _text(self, text: str) -> Tokens:
        """Text stays text: a name that spells a special token does not become one."""
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))

    def _markup(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def _frame_of(self, task: str) -> tuple[Tokens, Tokens]:
        """The tokens before and after the user's turn."""
        if not self.chat:
            return tuple(self.tokenizer.encode(f"{task}\n")), self._text("\n")
        turns = [{"role": "system", "content": task}, {"role": "user", "content": "@@"}]
        before, after = self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True).split(
            "@@"
        )
        return self._markup(before), self._markup(after)

    def _end_of_turn(self) -> int:
        """The token that closes the assistant's turn, which need not be the tokenizer's end of text."""
        if not self.chat:
            return self.tokenizer.eos_token_id
        turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "@@"}]
        return self._markup(self.tokenizer.apply_chat_template(turns, tokenize=False).split("@@")[1].strip())[0]
