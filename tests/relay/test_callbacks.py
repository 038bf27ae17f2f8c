"""`callback_url`: one POST when an action stops being pending."""

import pytest

from foureyes.errors import Conflict, Invalid
from foureyes.relay import callbacks
from foureyes.service.delivery import followers
from foureyes.service.delivery.callbacks import check_callback, seal_callback
from projections.filters import Paging
from tests.support.site import wait_until


def listen(desk, *receivers):
    desk.service.settings.callback_prefixes = [f"{each.url}/wait/" for each in receivers]
    desk.start()


def propose(desk, receiver, name, tool="unlock_account"):
    sealed = seal_callback(desk.service, "default", f"{receiver.url}/wait/{name}")
    return desk.propose(tool, callback_url=sealed)


def calls(receiver):
    return sorted((e.path.removeprefix("/wait/"), e.data["status"]) for e in receiver.accepted)


def test_each_way_out_of_pending_gives_one_post(desk, receiver):
    listen(desk, receiver)
    approved, rejected, cancelled = (propose(desk, receiver, name) for name in "abc")
    half_approved = propose(desk, receiver, "half", "close_account")
    automatic = propose(desk, receiver, "automatic", "add_tag")

    desk.vote(approved)
    desk.cancel(approved)
    desk.vote(rejected, "reject")
    desk.cancel(cancelled)
    desk.vote(half_approved)
    desk.cancel(automatic)
    desk.vote(desk.propose())
    desk.caught_up()
    assert calls(receiver) == [("a", "approved"), ("b", "rejected"), ("c", "cancelled")]

    desk.clock.skip(hours=25)
    with pytest.raises(Conflict):
        desk.vote(half_approved, voter="user:mei")
    desk.caught_up()
    assert calls(receiver)[3:] == [("half", "expired")]
    assert receiver.accepted[-1].data["action_id"] == half_approved["id"]


def test_a_flow_that_is_not_yet_waiting_is_called_until_it_is(desk, receiver):
    receiver.answer = lambda _post: 409 if len(receiver.attempts) < 3 else 200
    listen(desk, receiver)
    desk.vote(propose(desk, receiver, "1?signature=s"))
    wait_until(lambda: receiver.attempts)
    desk.stop()
    desk.start()

    desk.soon(lambda: receiver.accepted)

    assert [each.status for each in receiver.attempts] == [409, 409, 409, 200]
    assert calls(receiver) == [("1?signature=s", "approved")]


def test_a_flow_that_is_over_is_given_up(sqlite_desk, receiver, monkeypatch):
    monkeypatch.setattr(callbacks, "REFUSALS_BEFORE_GIVING_UP", 2)
    desk, receiver.answer = sqlite_desk, lambda _post: 409
    listen(desk, receiver)
    action = desk.vote(propose(desk, receiver, "1"))
    desk.caught_up()
    name = desk.followers()[0]["name"]

    def given_up():
        failed = desk.ask(followers.failed_deliveries, name, Paging())["items"]
        return [each["action_id"] for each in failed if each["status"] == "given_up"]

    assert desk.soon(given_up) == [action["id"]]
    assert len(receiver.attempts) == 2


def test_a_hung_host_delays_no_other(sqlite_desk, new_receiver):
    desk, hung, healthy = sqlite_desk, new_receiver(), new_receiver()
    hung.open.clear()
    listen(desk, hung, healthy)
    desk.vote(propose(desk, hung, "1"))
    assert hung.arrived.wait(30)

    desk.vote(propose(desk, healthy, "2"))

    assert wait_until(lambda: calls(healthy)) == [("2", "approved")]
    assert hung.attempts == []


def test_a_prefix_that_was_withdrawn_is_not_called(sqlite_desk, receiver):
    desk = sqlite_desk
    desk.service.settings.callback_prefixes = [receiver.url]
    desk.vote(desk.propose(callback_url=seal_callback(desk.service, "default", receiver.url)))

    listen(desk, receiver)
    desk.caught_up()

    assert receiver.attempts == []


@pytest.mark.parametrize(
    "url",
    [
        "{url}/wait",
        "{url}/wait/1?signature=a%2Fb&x[]=1",
        "{url}/wait/a..b/v1.2",
        "{url}/wait/%E8%AE%A2",
        "HTTP://127.0.0.1:{port}/wait/1",
    ],
)
def test_urls_under_the_prefix_are_allowed(receiver, url):
    url = url.format(url=receiver.url, port=receiver.url.rpartition(":")[2])

    check_callback(url, [f"{receiver.url}/wait/"])
    with pytest.raises(Invalid):
        check_callback(url, [])


@pytest.mark.parametrize(
    "rest",
    [
        *("", "/", "/waiting", "/WAIT/1", "/admin?/wait/", "/admin#/wait/", "//wait/1"),
        *("/wait/../admin", "/wait/..", "/wait/..;/admin", "/wait/%2e%2E/admin"),
        *("/wait/..%2fadmin", "/wait/%252e%252e/admin", "/wait/..\\admin", "/wait/%5c"),
        *("/wait/.\t./admin", "/wait/1\r\nx: y", "/wait/1\n", "/wait/%00", "/wait/a b"),
        *("/wait/．．/admin", "/wait/\ud83d", "/wait/" + "a" * 2000),
    ],
    ids=lambda rest: ascii(rest[:30]),
)
def test_other_paths_are_refused_and_not_repeated(receiver, rest):
    with pytest.raises(Invalid) as refusal:
        check_callback(receiver.url + rest, [f"{receiver.url}/wait/"])

    assert refusal.value.code == "callback_not_allowed"
    assert receiver.url not in refusal.value.detail


def test_the_origin_must_be_the_listed_one(new_receiver):
    listed, other = new_receiver().url, new_receiver().url
    disguised = f"{listed}@{other.removeprefix('http://')}/"

    for url in (other, disguised, listed.replace("http", "https"), listed.replace("http", "ftp")):
        with pytest.raises(Invalid):
            check_callback(url, [listed])
