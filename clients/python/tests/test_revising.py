"""Edits and withdrawals."""

from datetime import UTC, datetime, timedelta

from agora_relay import (
    BadAnswerError,
    Changed,
    Client,
    InvalidError,
    Key,
    RefusedError,
    Revisions,
    comment,
    revision,
)
from support import failing
from support.programs import bodies, ids
from support.proxy import editing


def test_an_edit_replaces_the_current_revision_and_keeps_the_rest(relay, key):
    [first] = relay.publish(key, comment("t", "one", tags="a", about=[("url", "x")], lang="en"))
    id = first["record/id"]
    second = relay.client.edit(id, "two", key)
    third = relay.client.edit(id, {"body": "three"}, key)
    assert third["record/supersedes"] == second["record/id"]
    assert all(third[name] == first[name] for name in ("record/tags", "record/about"))
    assert bodies(relay.client.records(topic="t", current=True)) == ["three"]
    assert relay.client.revisions(id) == Revisions(third["record/id"], ids([first, second, third]))


def test_a_withdrawal_takes_back_every_revision(relay, key):
    first, _ = relay.publish(key, "one", "kept")
    second = relay.client.edit(first["record/id"], "two", key)
    with relay.client.follow(topic="t", changes=True) as stream:
        [withdrawal] = relay.client.withdraw(first["record/id"], key, reason="A slip")
        changes = (event for event in stream.events() if isinstance(event, Changed))
        assert {next(changes), next(changes)} == {
            Changed(it, "gone") for it in ids([first, second])
        }
    assert withdrawal["content"]["reason"] == "A slip"
    assert bodies(relay.client.records(topic="t", current=True)) == ["kept"]
    with failing(RefusedError, "record_gone") as caught:
        relay.client.get(second["record/id"])
    assert caught.value.reason == "superseded"


def test_more_revisions_than_one_withdrawal_holds(relay, key):
    records = [key.sign(comment("t", "0"))]
    while len(records) < 258:
        records.append(key.sign(revision(records[-1], str(len(records)))))
    relay.client.publish_all(records)
    withdrawals = relay.client.withdraw(records[100]["record/id"], key)
    assert [len(it["content"]["records"]) for it in withdrawals] == [256, 2]
    assert ids(relay.client.records(topic="t")) == ids(withdrawals)


def test_nothing_is_published_that_would_have_no_effect(relay, key):
    [id], other = ids(relay.publish(key, "one")), Key.generate()
    with failing(InvalidError, "author_signature_binding_failed"):
        relay.client.edit(id, "two", other)
    with failing(InvalidError, "author_signature_binding_failed"):
        relay.client.withdraw(id, other)
    terms = key.delegate(other.did, topics="t", expires_at=datetime.now(UTC) + timedelta(days=1))
    with failing(InvalidError, "delegation_invalid", "not signed under this delegation"):
        relay.client.withdraw(id, other, delegation=terms)
    assert ids(relay.client.records(topic="t")) == [id]
    relay.client.edit(id, "by the proxy", other, delegation=terms)
    assert bodies(relay.client.records(topic="t", current=True)) == ["by the proxy"]


def test_a_withdrawal_can_be_neither_edited_nor_withdrawn(relay, key):
    [id] = ids(relay.client.withdraw(ids(relay.publish(key, "one"))[0], key))
    with failing(InvalidError, "invalid_argument", "is a withdrawal"):
        relay.client.edit(id, "two", key)
    with failing(InvalidError, "invalid_argument", "is a withdrawal"):
        relay.client.withdraw(id, key)


def test_a_false_list_of_revisions_gets_no_other_record_changed(relay, proxy, key):
    meant, other = ids(relay.publish(key, "meant", "other"))
    lie = editing(lambda answer: answer.update(current=other, revisions=[meant, other]))
    proxy.inject("revisions", lie, lie)
    with failing(BadAnswerError, "record_id_mismatch"):
        Client(proxy.url).edit(meant, "new", key)
    Client(proxy.url).withdraw(meant, key)
    assert ids(relay.client.records(topic="t", current=True)) == [other]
