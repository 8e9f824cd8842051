"""An OpenAI-compatible server that reads the simple articles of `story` correctly."""

import json
import re
from collections import Counter

STORY = re.compile(
    r"(?P<quote>(?P<cause>[A-Z][\w ]+) caused (?P<effect>[\w ]+)) in (?P<place>[\w, ]+?) \((?P<time>.*?)\)"
)


def story(cause="Heavy rain", effect="flooding", place="Hanoi", time="yesterday"):
    return f"{cause} caused {effect} in {place} ({time}). "


class MockLlm:
    """`faults` maps a word of an article to what its next requests get: a status, a reply's text, or a function."""

    def __init__(self, **faults):
        self.faults, self.asked, self.answered, self.requests = faults, Counter(), Counter(), []

    def __call__(self, request):
        body = json.loads(request.body)
        text = body["messages"][-1]["content"]
        self.asked[text] += 1
        self.requests.append((request.path, dict(request.headers), body))
        fault = next((faults.pop(0) for word, faults in self.faults.items() if word in text and faults), None)
        if callable(fault):
            return fault(request)
        if isinstance(fault, int):
            return request.reply({"error": f"no luck with {request.headers['Authorization']}"}, fault)
        triples = [match.groupdict() for match in STORY.finditer(text)][:8]
        answer = json.dumps({"topic": "news", "reports_weather_event": bool(triples), "triples": triples})
        self.answered[text] += not fault
        return request.reply({"choices": [{"message": {"role": "assistant", "content": fault or answer}}]})
