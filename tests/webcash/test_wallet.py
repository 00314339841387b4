import json
import os
import stat
import sys

import filelock
import pytest

from powsmith.errors import PowsmithError
from powsmith.webcash.journal import Journal
from powsmith.webcash.storage import StorageError
from powsmith.webcash.tokens import Token
from powsmith.webcash.wallet import Wallet
from tests.webcash.support import MASTER, read, write_wallet

HOME = "https://home.invalid"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def credit(wallet, secret="new"):
    with wallet.edit() as draft:
        draft.credit(Token(10**8, secret))


def test_a_new_wallet_has_the_fields_of_a_reference_one(wallet):
    from webcash.walletclient import create_webcash_wallet

    Wallet.create(wallet, HOME)
    ours, theirs = read(wallet), create_webcash_wallet()
    assert len(bytes.fromhex(ours.pop("master_secret"))) == len(bytes.fromhex(theirs.pop("master_secret")))
    assert ours == theirs | {"powsmith_server": HOME}


def test_create_leaves_a_wallet_that_is_there(wallet):
    assert Wallet.create(write_wallet(wallet), HOME).contents.master.hex() == MASTER


def test_unknown_fields_survive(wallet):
    odd = {"rate": 0.1, "big": 10**30, "memo": "\xe9\udc80"}
    more = {"walletdepths": {"NEW": 4}, "legalese": {"terms": True, "more": None}}
    before = read(write_wallet(wallet, later=odd, log=[odd], **more))
    credit(Wallet(wallet))
    assert read(wallet) == before | {"webcash": ["e1:secret:new"]}


def test_a_wallet_saved_by_a_windows_editor(wallet):
    text = json.dumps(read(write_wallet(wallet, webcash=["e0.10:secret:a:b", "e1E-8:secret:c"])), indent=2)
    wallet.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Wallet(wallet).contents.coins == {"a:b": 10**7, "c": 1}


def test_every_truncation_is_refused_without_showing_a_secret(wallet):
    whole = write_wallet(wallet, webcash=["e1:secret:hunter2"]).read_bytes()
    for length in range(len(whole)):
        wallet.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged") as raised:
            Wallet.create(wallet, HOME)
        assert "hunter2" not in str(raised.value)
        assert wallet.read_bytes() == whole[:length]


@pytest.mark.parametrize(
    "damage",
    [
        {"master_secret": None},
        {"master_secret": ""},
        {"master_secret": "hunter2"},
        {"master_secret": MASTER + "00"},
        {"webcash": "e1:secret:hunter2"},
        {"webcash": ["e1:public:hunter2"]},
        {"webcash": ["hunter2:secret:hunter2"]},
        {"unconfirmed": [1]},
        {"legalese": True},
        {"walletdepths": {"MINING": -1}},
        {"walletdepths": {"MINING": "3"}},
    ],
)
def test_damaged_fields(wallet, damage):
    with pytest.raises(ValueError, match="damaged") as raised:
        Wallet(write_wallet(wallet, **damage))
    assert "hunter2" not in str(raised.value).replace(str(wallet), "")


def test_an_edit_starts_from_what_another_program_wrote(wallet):
    ours = Wallet(write_wallet(wallet))
    credit(ours, "first")
    write_wallet(wallet, webcash=["e5:secret:theirs"])
    credit(ours, "second")
    assert read(wallet)["webcash"] == ["e5:secret:theirs", "e1:secret:second"]


@pytest.mark.parametrize("other", ["{", json.dumps({"master_secret": "01"})])
def test_a_file_swapped_in_is_not_overwritten(wallet, other):
    ours = Wallet(write_wallet(wallet))
    wallet.write_text(other)
    with pytest.raises((ValueError, PowsmithError), match=r"damaged|another wallet"):
        credit(ours)
    assert wallet.read_text() == other


def test_the_reference_lock_is_respected_and_free_between_edits(wallet):
    ours = Wallet(write_wallet(wallet))
    credit(ours, "first")
    with filelock.FileLock(wallet.parent / "LOCK", timeout=0), pytest.raises(StorageError, match="locked"):
        credit(ours, "second")
    assert read(wallet)["webcash"] == ["e1:secret:first"]


@posix
def test_files_are_private_whatever_the_umask_and_a_link_stays_a_link(wallet, tmp_path):
    write_wallet(wallet).chmod(0o666)
    wallet.with_name(wallet.name + ".tmp").symlink_to(tmp_path / "bystander")
    (link := tmp_path / "link").symlink_to(wallet)
    umask = os.umask(0)
    try:
        ours = Wallet(link)
        with Journal(ours).owned():
            credit(ours)
            assert {stat.S_IMODE(path.stat().st_mode) for path in wallet.parent.iterdir()} == {0o600}
    finally:
        os.umask(umask)
    assert link.is_symlink()
    assert not (tmp_path / "bystander").exists()
    assert read(wallet)["webcash"] == ["e1:secret:new"]


@pytest.mark.skipif(sys.platform != "linux", reason="watches fsync")
def test_the_data_is_synced_before_the_rename_and_the_folder_after(wallet, monkeypatch):
    ours, synced = Wallet(write_wallet(wallet)), []

    def fsync(descriptor):
        status = os.fstat(descriptor)
        synced.append(("folder" if stat.S_ISDIR(status.st_mode) else status.st_size, read(wallet)["webcash"]))

    monkeypatch.setattr(os, "fsync", fsync)
    credit(ours)
    assert synced == [(wallet.stat().st_size, []), ("folder", ["e1:secret:new"])]


@posix
def test_a_write_that_runs_out_of_room_changes_nothing(wallet):
    import resource

    ours, before = Wallet(write_wallet(wallet)), wallet.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(StorageError, match="cannot write"):
            credit(ours)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (wallet.read_bytes(), ours.contents.balance) == (before, 0)
    assert not list(wallet.parent.glob("*.tmp"))


def test_one_process_at_a_time_owns_the_journal(wallet):
    write_wallet(wallet)
    with Journal(Wallet(wallet)).owned(), pytest.raises(StorageError, match="another powsmith"):
        Journal(Wallet(wallet)).owned().__enter__()


FOREIGN = {
    "depth": 0,
    "keep": "e1:secret:hunter2",
    "subsidy": "1",
    "difficulty": 1,
    "timestamp": 1,
    "preimage": "",
}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "truncated"),
        ('{"version": 2, "solutions": []}', "version"),
        (json.dumps({"version": 1, "solutions": [FOREIGN]}), "another wallet"),
    ],
)
def test_a_journal_that_cannot_be_used_is_left_alone(wallet, text, cause):
    (path := wallet.with_name(wallet.name + ".journal")).write_text(text)
    with pytest.raises(ValueError, match=f"{cause}.*move it away"):
        Journal(Wallet(write_wallet(wallet)))
    assert path.read_text() == text


@pytest.mark.parametrize(
    "fields", [{}, {"name": "a package"}, {"webcash": [], "walletdepths": {"CHANGE": 1}}]
)
def test_only_a_wallet_that_never_had_a_master_secret_is_given_one(wallet, fields):
    wallet.write_text(json.dumps(fields))
    with pytest.raises(ValueError, match="no master secret"):
        Wallet(wallet)


def test_a_copy_swapped_in_neither_changes_nor_clears_the_server(wallet):
    ours = Wallet(write_wallet(wallet, powsmith_server=HOME))
    write_wallet(wallet)
    credit(ours)
    assert read(wallet)["powsmith_server"] == HOME
    write_wallet(wallet, powsmith_server="https://other.invalid")
    with pytest.raises(PowsmithError, match="belongs to https://other"):
        credit(ours)


@posix
def test_the_reference_lock_beside_a_link_is_respected_too(wallet, tmp_path):
    wallet.symlink_to(write_wallet(tmp_path / "target"))
    with filelock.FileLock(wallet.parent / "LOCK"), pytest.raises(StorageError, match="locked"):
        credit(Wallet(wallet))
