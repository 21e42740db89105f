import os

import pytest

from ten_chinese_env.support.files import atomic_file, write_atomically


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / ("long" * 62)
    write_atomically(path, "old")
    with pytest.raises(KeyboardInterrupt), atomic_file(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    write_atomically(path, b"new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("new", [path])


def test_an_error_names_the_path_and_comes_before_the_work(tmp_path):
    for path in (tmp_path / "missing" / "file", tmp_path):
        with pytest.raises(OSError) as caught, atomic_file(path):
            pytest.fail("the block ran")
        assert os.fspath(caught.value.filename) == str(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs links and named pipes")
def test_links_and_pipes_are_written_through_and_not_replaced(tmp_path):
    link, pipe = tmp_path / "link", tmp_path / "pipe"
    link.symlink_to("file")
    write_atomically(link, "text")
    assert link.is_symlink() and (tmp_path / "file").read_text() == "text"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, "text")
        assert pipe.is_fifo() and reader.read() == b"text"


def test_a_file_that_a_reader_holds_for_a_moment_is_still_replaced(tmp_path, monkeypatch):
    """As on Windows, where an open file cannot be replaced."""
    refusals, replace = [PermissionError(13, "Access is denied")] * 3, os.replace

    def held_open(draft, target):
        if refusals:
            raise refusals.pop()
        replace(draft, target)

    monkeypatch.setattr(os, "replace", held_open)
    write_atomically(tmp_path / "latest", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"]
