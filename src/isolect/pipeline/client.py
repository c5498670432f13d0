"""How a rule's command starts. Importing torch takes seconds, so the job is forked from a process
that has done so, if the run has one. Otherwise, as on a cluster, it runs here.
"""

import json
import os
import signal
import socket
import sys

SERVER = "ISOLECT_SERVER"  # in the environment: the path of the fork server's socket


def main() -> int | str:
    job = json.load(sys.stdin)
    stopped = "Interrupted. The same command goes on from here."
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(stopped))  # Ctrl-C arrives as this too
    threads = os.environ.setdefault("OMP_NUM_THREADS", "1")  # Snakemake's `threads`
    if SERVER not in os.environ or threads != "1":  # a process with threads cannot be forked
        from isolect.pipeline import step

        os.environ["NUMBA_NUM_THREADS"] = threads
        return step.main(sys.argv[1:], job)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ[SERVER])
        socket.send_fds(connection, [b"."], [sys.stderr.fileno()])
        connection.sendall(json.dumps([sys.argv[1:], job, dict(os.environ)]).encode() + b"\n")
        status = connection.recv(1)
    return (
        status[0]
        if status
        else (
            f"Error: the job for {job['output']} was killed, perhaps for lack of memory. "
            "Run the same command again, with fewer --cores if need be."
        )
    )


if __name__ == "__main__":
    sys.exit(main())
