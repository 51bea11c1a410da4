"""Finds the first real error in a log, for `devcompat explain`, `soak`, the doctor and the probes.

A log passes through these modules, in this order:

    reading.py      a file in any encoding or compression -> blocks of bytes
    prefilter.py    blocks -> the few lines that hold a keyword
    events.py       a line -> an error or a warning, with its signature from signatures.toml
    incidents.py    events -> a root cause with the errors that followed from it
    finding.py      an incident -> what the user is shown

`explanation.py` connects them. `error_kinds.py` classifies a single error message.
"""
