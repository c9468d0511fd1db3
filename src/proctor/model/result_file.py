"""Reading a file that `--json` wrote."""

import json
import os
from pathlib import Path

import msgspec

from proctor.model.errors import ProctorError
from proctor.model.results import SCHEMA, Report, summarise

LARGEST_RESULT_FILE = 2**30


class _Versioned(msgspec.Struct):
    schema: int


def read_report(path: str | Path) -> Report:
    remedy = "give a file that `proctor run --json` wrote"
    try:
        if os.path.getsize(path) > LARGEST_RESULT_FILE:
            raise ProctorError(f"{path} is over 1 GiB, the limit for a result file; {remedy}")
        data = Path(path).read_bytes()
        text = data.decode(json.detect_encoding(data))
        schema = msgspec.json.decode(text, type=_Versioned).schema
        if schema != SCHEMA:
            raise ProctorError(
                f"{path} has schema {schema}, and this proctor reads schema {SCHEMA}; "
                "use the version of proctor that wrote it"
            )
        report = msgspec.json.decode(text, type=Report)
    except OSError as error:
        raise ProctorError(f"cannot read {path}: {error.strerror}; {remedy}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ProctorError(f"{path} is not a whole result file: {error}; {remedy}") from None
    report.summary = summarise(report.tests)
    return report
