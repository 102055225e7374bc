"""Which replica gets a job."""

import hmac
import secrets
from collections.abc import Collection, Sequence

from copilot_server.backends.affinity import Affinity
from copilot_server.backends.base import Job
from copilot_server.backends.remote.replica import Replica

# After this long an editor is placed anew, which is how a replica that was down gets its share again.
_AFFINITY_SECONDS = 300.0
# With as many waiting as running, computing the prompt again elsewhere is likely to be quicker.
_MAX_REQUESTS_PER_SLOT = 2.0


class Pool:
    def __init__(self, replicas: Sequence[Replica]) -> None:
        self.replicas = replicas
        self._affinity = Affinity[Replica](_AFFINITY_SECONDS)
        self._secret = secrets.token_bytes(32)

    @property
    def up(self) -> list[Replica]:
        return [replica for replica in self.replicas if replica.up]

    def outage(self) -> str | None:
        """Returns why nothing can be served, on any thread.

        Anyone may read it, so it names no address and no model; the log does.
        """
        return None if self.up else "no remote replica is up; the server's log says why"

    def choose(self, job: Job, failed: Collection[Replica]) -> Replica | None:
        """Returns a replica for the job. It is one that has not `failed` it, if any is left."""
        up = self.up
        fit = [replica for replica in up if replica not in failed] or up
        if not fit:
            return None
        if job.editor is None:
            return min(fit, key=lambda replica: replica.load)
        home = self._affinity.home(
            job.editor,
            lambda editors: min(fit, key=lambda replica: (editors[replica] / replica.capacity.slots, replica.load)),
            lambda replica: replica.up,
        )
        if home in fit and (job.background or home.load < _MAX_REQUESTS_PER_SLOT):
            return home
        return min(fit, key=lambda replica: (replica.load, replica is not home))

    def salt(self, owner: str) -> str:
        """Returns an owner's cache salt.

        Without the secret, a replica's other clients cannot name an owner's cache either.
        """
        return hmac.new(self._secret, owner.encode(errors="surrogatepass"), "sha256").hexdigest()

    def forget(self) -> None:
        """Leaves the replicas' caches behind. They are not ours to empty."""
        self._secret = secrets.token_bytes(32)
        self._affinity = Affinity(_AFFINITY_SECONDS)
        for replica in self.replicas:
            replica.skip_cache = True
