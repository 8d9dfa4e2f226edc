"""Import torch once, then fork a fresh worker for each submission. Linux only.

This process never runs submitted code and never sees a frame, so nothing passes from one
submission to the next.
"""

import importlib
import os
import signal
import socket
import sys
import traceback

from grader.worker.serve import serve

assert sys.platform == "linux"


def main() -> None:
    try:  # here, so that each worker need not import it again
        from grader.worker.confine import end_with_parent
    except (ImportError, RuntimeError) as error:
        sys.exit(f"{error}. Install libseccomp2 and the packages in requirements.txt.")
    end_with_parent()
    control = socket.socket(fileno=0)
    control.sendall(b"ready")
    while (request := socket.recv_fds(control, 16, 3))[1]:
        word, pipes = request[:2]
        if word == b"train":  # the first optimiser imports this, which takes over a second
            importlib.import_module("torch._dynamo")
        if (pid := os.fork()) == 0:
            try:
                control.detach()
                os.setsid()
                for number, pipe in enumerate(pipes):  # this also closes the control socket
                    os.dup2(pipe, number)
                    os.close(pipe)
                serve()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        for pipe in pipes:
            os.close(pipe)
        control.sendall(str(pid).encode())
        control.recv(16)  # until the grader is done with that worker, or is gone
        os.kill(pid, signal.SIGKILL)
        _, status, usage = os.wait4(pid, 0)
        control.sendall(f"{os.waitstatus_to_exitcode(status)} {usage.ru_maxrss * 1024}".encode())
    os._exit(0)
