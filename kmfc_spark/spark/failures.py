"""Says what went wrong outside our code without repeating its message, which can quote a person's values."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from kmfc_spark.errors import JobError, KmfcError

# The first pattern that an exception's text matches gives the explanation. These may be gone at the next try.
PASSING_CAUSES = {
    r"No space left on device|Disk quota exceeded|QuotaExceededException|File too large": (
        "a disk or quota is full; free some space under the output, the private folder or spark.local.dir"
    ),
    r"OutOfMemoryError|MemoryError": "memory ran out; raise spark.driver.memory or spark.executor.memory",
    r"ExecutorLostFailure|exited unexpectedly": "executors or Python workers keep dying, most often for lack of memory",
    r"Py4JNetworkError|ConnectionRefusedError|Answer from Java side is empty": "Spark's driver process died",
    r"ConnectException|UnknownHostException|NoRouteToHost|Connection refused|Connection reset|TimeoutException": (
        "a server cannot be reached"
    ),
    r"SafeModeException|StandbyException|RetriableException|could only be written to|ServiceUnavailable|SlowDown": (
        "the store is busy, or is starting"
    ),
    r"Input/output error|Stale file handle|Connection timed out|endpoint is not connected": (
        "a disk or mount does not answer"
    ),
}
LASTING_CAUSES = {
    r"Read-only file system": "the file system is read-only",
    r"Permission denied|Operation not permitted|AccessDenied|AccessControlException": "access was denied",
    r"NoAuthWithAWS|InvalidAccessKeyId|SignatureDoesNotMatch": "the store has no credentials that it accepts",
    r"NoSuchBucket|UnknownStoreException": "the bucket does not exist",
    r"Not a directory|File exists|ParentNotDirectory|FileAlreadyExists": "a file stands where a folder is needed",
    r"UnsupportedFileSystemException|FileSystem not found": (
        "Spark has no connector for that file system; add its jar, such as hadoop-aws for s3a://"
    ),
    r"ModuleNotFoundError|PYTHON_VERSION_MISMATCH|Cannot run program": (
        "a Python lacks kmfc-spark or a dependency; scripts/submit.sh ships them to the executors"
    ),
    r"is not a Parquet file|CANNOT_READ_FILE_FOOTER": "a file is damaged or is not Parquet",
    r"getSubject is not supported|DirectByteBuffer.*not available": (
        "Java is too new for this Spark; Spark 3.5 needs Java 17, and Spark 4 needs 17 or 21"
    ),
}


def known_cause(error: BaseException) -> str | None:
    text = "\n".join(f"{type(link).__name__}: {_text(link)}" for link in _chain(error))
    causes = LASTING_CAUSES | PASSING_CAUSES
    return next((cause for pattern, cause in causes.items() if re.search(pattern, text)), None)


def is_passing(error: BaseException) -> bool:
    """Whether the same job may succeed later, so that the error is not to be blamed on the job."""
    return known_cause(error) in PASSING_CAUSES.values()


def explain(error: BaseException) -> str:
    if cause := known_cause(error):
        return f"The run failed: {cause}."
    return (
        f"The run failed unexpectedly ({type(error).__name__}). "
        "--verbose shows the details, which can quote values from the input."
    )


@contextmanager
def writing_to(place: object) -> Iterator[None]:
    """Blame the job for a folder that cannot be written at the start of a run, unless that may pass."""
    try:
        yield
    except KmfcError:
        raise
    except Exception as error:
        cause = known_cause(error) or (error.strerror if isinstance(error, OSError) else None)
        if cause is None:
            raise
        raise (KmfcError if is_passing(error) else JobError)(f"Cannot write to {place}: {cause}.") from error


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception as gone:  # A Java exception asks the JVM for its text, and the JVM may have died.
        return type(gone).__name__
