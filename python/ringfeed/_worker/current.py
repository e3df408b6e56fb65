"""Where a transform in this process posts its exceptions, and as which worker. A worker sets both as it starts."""

from ringfeed._worker.failure import Mailbox

mailbox = Mailbox(shared=False)
index = 0


def post(exception: BaseException) -> tuple[str, int]:
    """Returns what the library needs to carry it to the training loop."""
    return mailbox.post(exception, index)
