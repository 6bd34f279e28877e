import errno
import subprocess
import sys
import threading

import pytest
from threadpoolctl import threadpool_info

from lacunar.runtime.errors import MemoryLimitError, MissingExtraError
from lacunar.runtime.extras import import_extra
from lacunar.runtime.files import replacing
from lacunar.runtime.memory import require_memory
from lacunar.runtime.threads import parallel_map, parallel_sum, using_threads


def test_a_sum_is_in_order_whichever_piece_ends_first():
    second_is_done = threading.Event()

    def piece(n):
        if n == 0:
            assert second_is_done.wait(10)
        if n == 2:
            second_is_done.set()
        return [n]

    with using_threads(2):
        assert parallel_sum(piece, range(5)) == [0, 1, 2, 3, 4]
        assert parallel_sum(lambda _: None, range(5)) is None


def test_results_keep_their_order_even_when_tasks_map_again():
    with using_threads(3):
        sums = parallel_map(lambda n: sum(parallel_map(abs, range(n))), range(40))

    assert sums == [n * (n - 1) // 2 for n in range(40)]


def test_ctrl_c_leaves_the_waiting_pieces_undone():
    done, interrupted = [], threading.Event()

    def task(piece):
        if threading.current_thread() is threading.main_thread():
            interrupted.set()
            raise KeyboardInterrupt
        interrupted.wait(5)
        done.append(piece)
        threading.Event().wait(0.01)

    with pytest.raises(KeyboardInterrupt), using_threads(2):
        parallel_map(task, range(1000))

    assert len(done) < 500


def test_blas_and_threads_are_as_before_afterwards():
    with using_threads(2):
        pass
    before = threadpool_info(), threading.active_count()

    with using_threads(4):
        parallel_map(abs, range(9))
        inside = {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}

    assert inside == {1}
    assert (threadpool_info(), threading.active_count()) == before


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path, fault):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def write():
        with replacing(path) as stream:
            stream.write(b"new")
            raise fault

    with pytest.raises(type(fault)):
        write()

    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.csv", "old")]


def test_replacing_keeps_a_private_file_private(tmp_path):
    path = tmp_path / "out.csv"
    path.touch(0o600)

    with replacing(path) as stream:
        stream.write(b"new")

    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_job_beyond_memory_is_refused_with_its_size():
    with pytest.raises(MemoryLimitError, match=r"The job needs about 500.0 TB.*Do less"):
        require_memory(5e14, "The job", "Do less.")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's ulimit")
def test_a_ulimit_counts():
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9));"
        "from lacunar.runtime.memory import free_memory; print(free_memory())"
    )

    assert 5e8 < float(subprocess.check_output([sys.executable, "-c", script])) < 1e9


def test_a_missing_extra_says_how_to_install_it():
    with pytest.raises(MissingExtraError, match=r"Stemming needs .*pip install .*\[text\]"):
        import_extra("no_such_module", extra="text", purpose="Stemming")
