"""Prints the JSON Schema of proctor.toml, which is kept in docs/settings.schema.json."""

import json
from typing import Any

import msgspec

from proctor.cli.settings_format import document_type


def make_schema() -> dict[str, Any]:
    schema = _without_nulls(msgspec.json.schema(document_type()))
    override = schema["$defs"]["Written"]
    override["title"] = "Override"
    override["anyOf"] = [{"required": [key]} for key in ("name", "suite", "label", "arch")]
    excuses = {"skip": {"const": True}, "expect": {"enum": ["fail", "flaky"]}}
    override["if"] = {
        "anyOf": [{"properties": {key: value}, "required": [key]} for key, value in excuses.items()]
    }
    override["then"] = {"required": ["reason"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _without_nulls(node: Any) -> Any:
    """TOML has none."""
    if isinstance(node, list):
        return list(map(_without_nulls, node))
    if not isinstance(node, dict):
        return node
    node = {key: _without_nulls(value) for key, value in node.items() if key != "default"}
    # Their order differs between releases of msgspec.
    choices = sorted((one for one in node.pop("anyOf", ()) if one != {"type": "null"}), key=repr)
    if len(choices) < 2:
        return node | (choices[0] if choices else {})
    if all(choice.keys() == {"type"} for choice in choices):
        return node | {"type": [choice["type"] for choice in choices]}
    return node | {"anyOf": choices}


if __name__ == "__main__":
    print(json.dumps(make_schema(), indent=2))
