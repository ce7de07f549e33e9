"""A run as JUnit XML, with a test for each case."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from toolrail.evals.report import Report

_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def junit(report: Report) -> bytes:
    seconds = dict.fromkeys(report.cases, 0.0)
    for outcome in report.outcomes:
        seconds[outcome.case] += outcome.scores.get("latency_ms", 0) / 1000
    name = _text(report.suite)
    totals = {
        "tests": str(len(report.cases)),
        "failures": str(len(report.failures)),
        "errors": "0",
        "time": f"{sum(seconds.values()):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=name)
    properties = SubElement(suite, "properties")
    for score, estimate in report.scores.items():
        SubElement(properties, "property", name=_text(score), value=f"{estimate.value:.6g}")
    for case in report.cases:
        time = f"{seconds[case]:.3f}"
        test = SubElement(suite, "testcase", name=_text(case), classname=name, time=time)
        if problems := report.failures.get(case):
            SubElement(test, "failure", message=_text(problems[0])).text = _text(
                "\n".join(problems)
            )
    indent(root)
    document: bytes = tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def _text(text: str) -> str:
    return _NOT_IN_XML.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
