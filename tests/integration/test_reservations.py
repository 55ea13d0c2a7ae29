"""Room that uploads hold in an owner's quota."""

import pytest

from reelq.base.errors import Forbidden
from reelq.durability import restore
from reelq.ingest.quotas import Quota, Reservation


def reservation():
    return Reservation("acme", quota=Quota(max_stored_bytes=150))


@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_refused_upload_leaves_its_room_to_the_others_at_once(empty_redis, is_renamed):
    restore.restore_if_needed()
    refused, other = reservation().hold(70), reservation().hold(70)
    with pytest.raises(Forbidden, match="70 of its 150 bytes"):
        (reservation() if is_renamed else refused).hold(100, instead_of=refused)
    other.hold(100)
    with pytest.raises(Forbidden, match="100 of its 150 bytes"):
        reservation().hold(51)
