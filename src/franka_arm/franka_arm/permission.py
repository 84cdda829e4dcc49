"""Whether a person has allowed the arm to move."""

import time

from franka_arm.driver import ArmError

LAPSE_SECONDS = 300


class Permission:
    """A real arm's confirmation serves one client, so a run that is resumed needs a new one, and it lapses unused.

    A simulated arm starts confirmed, for every client, and only a pause or a fault withdraws that.
    """

    def __init__(self, simulated: bool) -> None:
        self._simulated, self._used = simulated, time.monotonic()
        self.client = ""
        self.withheld = None if simulated else ArmError("unconfirmed", "the arm has just started")

    def give(self) -> None:
        self.client, self._used = "", time.monotonic()
        self.withheld = None

    def withdraw(self, cause: ArmError) -> None:
        """A fault stays on record, whatever follows from it."""
        if self.withheld is None or self.withheld.code in ("unconfirmed", "paused", "cancelled"):
            self.withheld = cause

    def age(self) -> None:
        if not self._simulated and time.monotonic() - self._used > LAPSE_SECONDS:
            self.withdraw(ArmError("unconfirmed", f"no goal came for {LAPSE_SECONDS} s"))

    def use(self, client: str, from_real_data: bool) -> None:
        """Raise ArmError unless this goal may move the arm."""
        self.age()
        if not self._simulated and not from_real_data:
            raise ArmError("refused", "a real arm refuses a goal made from simulated or replayed data")
        if not self._simulated and not client:
            raise ArmError("refused", "a real arm needs a client that names itself and sends heartbeats")
        if self.withheld or self.client not in ("", client):
            cause = self.withheld or "the confirmation was another client's"
            raise ArmError("unconfirmed", f"the arm waits for pear-capture confirm ({cause})")
        self.client, self._used = "" if self._simulated else client, time.monotonic()
