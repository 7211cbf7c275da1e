"""Keeps generated requests to the test's own folder and servers."""

import os
import re

import schemathesis

# By the end of a field's name, so that a new field of the same kind is covered too.
OWN = {
    r"(path|home|dir|folder|target)$": os.environ["OWN_FOLDER"],
    r"(url|uri|host|endpoint|address)$": os.environ["OWN_URL"],
    r"^api$": "openai-completions",
}


def confined(value, name=""):
    if isinstance(value, dict):
        return {key: confined(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [confined(item, name) for item in value]
    if isinstance(value, str):
        return next((own for kind, own in OWN.items() if re.search(kind, name, re.IGNORECASE)), value)
    return value


@schemathesis.hook
def before_call(context, case, kwargs):
    for part in ["body", "query"]:
        given = getattr(case, part)
        if isinstance(given, dict) and confined(given) != given:
            setattr(case, part, confined(given))
    if "path" in (case.path_parameters or {}):
        case.path_parameters["path"] = "new.txt"
    # A real session's stream never ends.
    if case.path == "/v1/sessions/{id}/events":
        case.path_parameters["id"] = "none"


@schemathesis.check
def documented_shape_is_read(context, response, case):
    """Where a rule may answer 400, the request must still have passed the parser."""
    if response.status_code == 400 and case.meta and case.meta.generation.mode.is_positive:
        # An attachment's content is judged as it is parsed.
        unread = re.search(r"Query deserialize error|the body is not valid: (?!attachments\[)", response.text)
        assert not unread, response.text
