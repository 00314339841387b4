import errno
import os
import sys

import pytest

from powsmith.disk import sync_folder


@pytest.mark.skipif(sys.platform != "linux", reason="watches fsync")
def test_a_file_system_that_cannot_sync_folders_is_no_failure_but_a_failed_sync_is(tmp_path, monkeypatch):
    errors = [errno.EINVAL, errno.EIO]

    def fsync(descriptor):
        raise OSError(errors.pop(0), "")

    monkeypatch.setattr(os, "fsync", fsync)
    sync_folder(tmp_path)
    with pytest.raises(OSError) as failure:
        sync_folder(tmp_path)
    assert failure.value.errno == errno.EIO
