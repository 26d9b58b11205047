"""hotset doctor"""

import sys
from collections.abc import Sequence

import msgspec

from hotset.cli._text import Flag, inert
from hotset.doctor import Finding, examine


def command(*, json: Flag = False, store: str | None = None) -> None:
    """Check the settings, the store, the service and the clients. It exits with 1 on a problem.

    Parameters
    ----------
    json
        A list of findings, each with a topic, a level, a text and a fix.
    store
        A path or URL. By default the SQLite file in your data folder.
    """
    findings = examine(store)
    if json:
        print(msgspec.json.format(msgspec.json.encode(findings)).decode())
    else:
        _print(findings)
    if any(finding.level == "problem" for finding in findings):
        sys.exit(1)


def _print(findings: Sequence[Finding]) -> None:
    topic = None
    for finding in findings:
        if topic != (topic := finding.topic):
            print(topic)
        print(f"  {finding.level:<8} {inert(finding.text)}")
        if finding.fix:
            print(f"  {'':<8} > {inert(finding.fix)}")
