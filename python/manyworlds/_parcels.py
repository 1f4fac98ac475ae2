"""Moving a fork to another host and back."""

from __future__ import annotations

from collections.abc import Mapping

from ._errors import Error
from ._handle import Handle, as_amounts

Parcel = bytes | bytearray | memoryview


def as_bytes(data: Parcel) -> bytes:
    """A copy that nothing else changes while it is read, unless it is immutable already."""
    if not isinstance(data, Parcel):
        message = f"a parcel is bytes, and this is of type {type(data).__name__}"
        raise Error("bad_argument", message, hint="give what `pack` gave")
    return bytes(data)


class ParcelMethods(Handle):
    """The methods of `World` about parcels."""

    def pack(self, grant: Mapping[str, int] | None = None) -> bytes:
        """Gives this fork as bytes for `Host.unpack`, and puts it and its money in escrow.

        Until `claim`, it can only be looked at or discarded, and its money counts as spent. In a world
        that was unpacked, this gives the way back, and ends the work there.

        Args:
            grant: More money from the parent's wallet. A stopped Run has only this.
        """
        return self._native.pack(as_amounts(grant))

    def claim(self, data: Parcel) -> None:
        """Takes in the way back, once: the changes, the reads, the variables and the money that is left.

        The fork can then be reviewed and merged. If this raises, the fork stays in escrow.
        """
        self._native.claim(as_bytes(data))

    def escrow(self) -> dict[str, int] | None:
        """The money that this fork has in escrow, or None unless it is packed."""
        return self._native.escrow()
