import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import partialcp as pcp
import samples

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run(code):
    code = "import os, signal, threading, numpy as np, partialcp as pcp\n" + textwrap.dedent(code)
    return subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120).strip()


def test_python_threads_at_once():
    proba, mask, _ = samples.simulate(np.random.default_rng(0), 200_000)

    def work(alpha):
        return pcp.calibrate(proba, mask, alpha).predict(proba).sizes.sum()

    alphas = np.linspace(0.1, 0.8, 8).tolist()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, alphas)) == [*map(work, alphas)]


@posix
def test_a_forked_child_after_a_call_in_the_parent():
    code = """
    proba, labels = np.full((1_000_000, 2), 0.5), np.zeros(1_000_000, int)
    before = pcp.calibrate(proba, labels, threads=2)
    if os.fork() == 0:
        print(pcp.calibrate(proba, labels, threads=2) == before, flush=True)
        os._exit(0)
    os.wait()
    """
    assert run(code) == "True"


@posix
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_call_that_would_take_hours(threads):
    # The timer's thread can send the signal only if the call has released the GIL.
    code = f"""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    shape = 10**10, 64
    proba, mask = np.broadcast_to(1 / 64, shape), np.broadcast_to(True, shape)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        pcp.calibrate(proba, mask, rule="debiased", threads={threads})
    except KeyboardInterrupt:
        print("stopped")
    """
    assert run(code) == "stopped"
