"""The process of the `gpusel` command."""

import atexit
import gc


def run() -> None:
    # Searching the libraries' objects for garbage, as they load and at exit, would take a fifth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from gpusel.cli import main

    main()


if __name__ == "__main__":
    run()
