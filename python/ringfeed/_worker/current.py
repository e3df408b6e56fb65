"""Where a transform in this process posts its exceptions, and as which worker. A worker sets both as it starts."""

from ringfeed._worker.failure import Mailbox

mailbox = Mailbox(shared=False)
index = 0
