"""The catalogue of tests/faulty_backend."""

import ctypes
import json

from tools.paths import FAULTY_BACKEND


def _table():
    table = ctypes.CDLL(FAULTY_BACKEND).opdiff_fault_table
    table.restype = ctypes.c_char_p
    return {fault["name"]: fault for fault in json.loads(table())}


FAULTS = _table()
BUGS = [name for name, fault in FAULTS.items() if fault["kind"] != "none" and not fault["slow"]]
HONEST = [name for name, fault in FAULTS.items() if fault["kind"] == "none"]


def time_limit(name):
    return ["--timeout", 3] if FAULTS[name]["kind"] == "hang" else []


def summary(finding):
    return [op["op"] for op in finding["ops"]], finding["kind"]


def expected_summary(name):
    return FAULTS[name]["ops"], FAULTS[name]["kind"]
