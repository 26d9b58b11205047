"""Scopes, repeats, replacement and forgetting."""

import pytest

from hotset import HotsetError, Memory


def test_scopes_mix_only_when_asked(memory):
    id = memory.add("The dog is Rex", scope="user:ana")
    memory.add("The dog is Fido", scope="user:bo")

    assert memory.search("dog") == []
    assert [hit.text for hit in memory.search("pet", scope="user:bo")] == ["The dog is Fido"]
    assert len(memory.search("dog", scope=["user:ana", "user:bo"])) == 2
    assert memory.get(id, scope="user:bo") is None
    assert memory.forget(id, scope="user:bo") == 0


def test_the_shared_file_keeps_projects_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    for folder in (".git", "a/.git", "a/src", "b", "c"):
        (tmp_path / folder).mkdir(parents=True)

    def opened_in(folder):
        monkeypatch.chdir(tmp_path / folder)
        return Memory(embedder=None)

    opened_in("a/src").add("The port is 81")
    opened_in("b").add("The port is 82")
    assert [hit.text for hit in opened_in("a").search("port")] == ["The port is 81"]
    assert opened_in("c").search("port") == []


def test_a_fact_saved_fifty_times_is_one_entry_with_its_first_source(plain):
    spellings = ["The user likes tea", "the user  likes Tea."]
    ids = {plain.add(spellings[n % 2], at=n, source=f"chat {n}") for n in range(50)}

    (record,) = plain.records()

    assert ids == {record.id}
    assert (record.text, record.source, record.count) == (spellings[0], "chat 0", 50)
    assert plain.search("tea")[0].at.timestamp() == 49


def test_texts_that_differ_in_substance_do_not_merge(plain):
    texts = ["key aBc", "key abc", "x = 1.5", "x = 15", "if a:\n  b\nc", "if a:\n  b\n  c"]
    assert len({plain.add(text) for text in texts}) == len(texts)
    assert plain.add("Yes", source="1", thread="t") != plain.add("Yes", source="2", thread="t")


def test_a_newer_fact_with_the_same_key_outranks_and_forgetting_it_undoes_that(plain):
    new = plain.add("Reach her on 555-0199", at="2026-05-01", key="phone")
    plain.add("Her phone number is 555-0100", at="2026-01-01", key="phone")

    hits = plain.search("phone number")

    assert [(hit.text[-4:], hit.replaced) for hit in hits] == [("0199", False), ("0100", True)]
    assert plain.search("phone number in January 2026")[0].text.endswith("0100")
    plain.forget(new)
    assert not plain.search("phone number")[0].replaced


def test_a_correction_outranks_with_no_key_and_going_back_does_too(plain):
    old = "User: I think my deploy target is staging since last week"
    plain.add(old, at="2026-01-01")
    plain.add("User: The deploy target is now production", at="2026-01-02")
    assert plain.search("deploy target", 14)[0].text.endswith("production")

    plain.add(old, at="2026-01-03")
    assert plain.search("deploy target")[0].text == old


def test_a_newer_fact_about_something_else_does_not_outrank(plain):
    plain.add("Ticket 17 is open", at="2026-01-01")
    plain.add("Ticket 18 is now closed", at="2026-06-01")
    assert plain.search("ticket 17")[0].text == "Ticket 17 is open"


def test_what_is_forgotten_is_in_no_index_and_no_byte_of_any_file(memory, path, embedder):
    for n in range(40):
        memory.add("Note stays" + " too" * n)
    original = memory.add("zqxsecret dog " * 2_000, source="zqxsource", tier="archive")
    summary = memory.add("In short, a zqxsecret dog", origin=original)
    memory.add("Only zqxsecret", scope="user:zqxname")
    other = Memory(path, embedder=embedder)
    assert other.search("pet")[0].id == summary

    assert memory.forget(summary) == 2
    assert memory.forget(everything=True, scope="user:zqxname") == 1

    for reader in (memory, other):
        assert reader.search("zqxsecret pet", tier="all") == []
        assert len(list(reader.records(tier="all"))) == 40
    assert [file.name for file in path.parent.iterdir() if b"zqx" in file.read_bytes()] == []
    other.close()


def test_a_scope_that_was_emptied_starts_afresh_for_other_readers(plain, path):
    plain.add("alpha one")
    with Memory(path, embedder=None) as other:
        assert other.search("alpha")
        plain.forget(everything=True)
        plain.add("alpha two")
        assert [hit.text for hit in other.search("alpha")] == ["alpha two"]


def test_forgetting_by_source_and_by_text_reaches_writes_not_yet_indexed(plain):
    plain.add("Card ends 4242", source="chat")
    plain.add("CARD was declined", source="mail")
    plain.add("Parcel is late", source="mail")

    assert plain.forget(containing="card", source="mail") == 1
    assert plain.forget(source="chat") == 1
    assert [record.text for record in plain.records()] == ["Parcel is late"]
    for conditions in ({}, {"containing": " "}, {"source": ""}):
        with pytest.raises(HotsetError, match="what to forget"):
            plain.forget(**conditions)


def test_the_archive_is_verbatim_and_searched_only_when_asked(plain):
    ids = [plain.add(text, tier="archive") for text in ("Log  line.", "log line")]
    assert [plain.get(id).text for id in ids] == ["Log  line.", "log line"]
    assert plain.search("log") == []
    assert len(plain.search("log", tier="archive")) == 2
