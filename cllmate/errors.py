"""The error that a user can put right."""

from pydantic import ValidationError


class InputError(Exception):
    """Something is wrong with a file, a setting or an argument. The message names it, the cause and the fix."""


def missing_extra(job: str, extra: str, error: ImportError) -> InputError:
    return InputError(f'{job} needs a package that is missing ({error}). In the clone, run: pip install ".[{extra}]"')


def explain(error: ValidationError) -> str:
    """Pydantic's findings in one line."""
    findings = []
    for finding in error.errors():
        key = ".".join(map(str, finding["loc"]))
        if finding["type"] == "extra_forbidden":
            findings.append(f"{key} is not a known key")
        elif finding["type"] == "missing":
            findings.append(f"{key} is missing")
        elif finding["type"] == "value_error":
            findings.append(f"{key}: {finding['ctx']['error']}".removeprefix(": "))
        else:
            findings.append(f"{key}: {finding['msg']}, not {finding['input']!r:.60}".removeprefix(": "))
    return "; ".join(findings)
