import pytest

from kmfc_spark.errors import KmfcError
from kmfc_spark.spark.failures import explain, writing_to


def test_an_unknown_error_is_named_and_not_quoted():
    message = explain(ValueError("The value 'Ada Lovelace' cannot be cast"))
    assert "ValueError" in message
    assert "Ada" not in message


def test_a_known_cause_is_found_anywhere_in_the_chain_and_not_quoted():
    error = RuntimeError("Job aborted")
    error.__cause__ = OSError("writing Ada Lovelace: No space left on device")
    assert "full" in explain(error)
    assert "Ada" not in explain(error)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("java.net.ConnectException: Call From a to b:8020 failed on connection exception", 1),
        ("org.apache.hadoop.hdfs.server.namenode.SafeModeException: Cannot create directory", 1),
        ("org.apache.hadoop.ipc.StandbyException: Operation category READ is not supported", 1),
        ("No space left on device", 1),
        ("org.apache.hadoop.security.AccessControlException: Permission denied", 2),
        ("org.apache.hadoop.fs.UnsupportedFileSystemException", 2),
    ],
)
def test_only_a_fault_that_will_not_pass_is_blamed_on_the_job(text, status):
    with pytest.raises(KmfcError) as caught, writing_to("hdfs://lake/private"):
        raise RuntimeError(text)
    assert caught.value.exit_status == status
