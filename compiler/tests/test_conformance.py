"""The quick part of ONNX's operator tests: for each operator, the last that onnxruntime passes."""

from compiler.tests.conformance.suite import Verdict, cases, judge


def test_one_test_of_each_operator_is_not_wrong():
    verdicts = {}
    for name, case in sorted(cases().items(), reverse=True):
        if case.operator not in verdicts and (found := judge(case))[0] != Verdict.NOT_COUNTED:
            verdicts[case.operator] = (name, *found)
    assert [found for found in verdicts.values() if found[1] == Verdict.WRONG] == []
    assert sum(found[1] == Verdict.RIGHT for found in verdicts.values()) > 130
