"""New processes that have their libraries loaded already, which saves each five seconds."""

import multiprocessing
import os
import sys
import time

LIBRARIES = ["torchvision", "numba", "scipy.stats", "matplotlib.figure", "ipykernel.kernelapp"]


def forked(target, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*LIBRARIES, "pydantic.main", "pytest"])
    process = context.Process(target=target, args=arguments)
    process.start()
    return process


def serve(options, environment):
    from ipykernel.kernelapp import launch_new_instance

    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = options
    launch_new_instance()


class ForkedKernel:
    """Stands in for jupyter_client's `launch_kernel`, and for the `Popen` that it returns."""

    stdin = stdout = stderr = None

    def __init__(self, command, env, **_):
        self.process = forked(serve, command[command.index("-f") :], env)
        self.pid, self.kill, self.terminate = self.process.pid, self.process.kill, self.process.kill
        while os.getpgid(self.pid) != self.pid:  # Jupyter signals its group, which must not be ours
            time.sleep(0.01)

    def poll(self):
        return self.process.exitcode

    def wait(self):
        self.process.join()
        return self.process.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)
