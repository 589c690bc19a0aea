"""The other end of `warm.py`: imports the modules that it is given, and then forks for each request."""

import atexit
import contextlib
import gc
import importlib
import json
import os
import runpy
import socket
import sys
import threading
import types


def serve():
    """It returns in each child, with what that is to run."""
    requests = socket.socket(fileno=os.dup(0))
    while True:
        greeting, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        if not greeting:
            sys.exit()
        channel, *streams = descriptors
        with socket.socket(fileno=channel) as caller:
            with caller.makefile("rb") as lines:
                request = json.loads(lines.readline())
            pid = os.fork()
            if pid == 0:
                requests.close()
                return request, streams
            for stream in streams:
                os.close(stream)
            caller.sendall(b"%d\n" % pid)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            with contextlib.suppress(BrokenPipeError):
                caller.sendall(b"%d\n" % status)


def become(folder, environment, streams):
    """Takes on what a new interpreter would have been started with."""
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    encoding = environment.get("PYTHONIOENCODING", "utf-8")
    sys.stdin = os.fdopen(0, encoding=encoding, closefd=False)
    sys.stdout = os.fdopen(1, "w", 1, encoding, closefd=False)
    sys.stderr = os.fdopen(2, "w", 1, encoding, "backslashreplace", closefd=False)
    atexit._clear()
    if "multiprocessing.util" in sys.modules:
        atexit.register(sys.modules["multiprocessing.util"]._exit_function)
    added = [
        path for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path not in ("", *sys.path)
    ]
    sys.path[:0] = added
    if any(os.path.exists(os.path.join(path, "sitecustomize.py")) for path in added):
        sys.modules.pop("sitecustomize", None)
        importlib.import_module("sitecustomize")


def run(first, *rest):
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
    if first == "-m":
        sys.argv, sys.path = [*rest], [os.getcwd(), *sys.path]
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv, sys.path = [first, *rest[1:]], ["", *sys.path]
        exec(rest[0], vars(main))
    else:
        main.__file__ = os.path.abspath(first)
        sys.argv, sys.path = [first, *rest], [os.path.dirname(main.__file__), *sys.path]
        with open(first, "rb") as script:
            code = compile(script.read(), main.__file__, "exec")
        exec(code, vars(main))


def status_of(words):
    try:
        run(*words)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def main():
    for name in sys.argv[1:]:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
    # Spares each child's collections a walk over these modules.
    gc.freeze()
    (words, folder, environment), streams = serve()
    become(folder, environment, streams)
    status = status_of(words)
    # As Python ends, but without taking torch apart, which is slow.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
