from kmfc_spark.spark.failures import explain


def test_an_unknown_error_is_named_and_not_quoted():
    message = explain(ValueError("The value 'Ada Lovelace' cannot be cast"))
    assert "ValueError" in message
    assert "Ada" not in message


def test_a_known_cause_is_found_anywhere_in_the_chain_and_not_quoted():
    error = RuntimeError("Job aborted")
    error.__cause__ = OSError("writing Ada Lovelace: No space left on device")
    assert "full" in explain(error)
    assert "Ada" not in explain(error)
