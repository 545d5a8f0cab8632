import pytest

from gpusel.files.atomic import atomic_path


def test_a_failed_write_leaves_the_old_file(write, tmp_path):
    target = write("old")
    with pytest.raises(RuntimeError), atomic_path(target) as path:
        path.write_text("half")
        raise RuntimeError
    assert target.read_text() == "old" and list(tmp_path.iterdir()) == [target]


def test_permissions_are_normal_or_kept(write, tmp_path):
    normal, private = write("", "normal.csv"), write("old", "private.csv")
    private.chmod(0o600)
    for target, mode in ((tmp_path / "new.csv", normal.stat().st_mode), (private, private.stat().st_mode)):
        with atomic_path(target) as path:
            assert path.suffix == ".csv"
            path.write_text("new")
        assert target.read_text() == "new" and target.stat().st_mode == mode


def test_a_missing_folder_is_reported_by_the_target(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.out\.csv"), atomic_path(tmp_path / "absent/out.csv"):
        pass
