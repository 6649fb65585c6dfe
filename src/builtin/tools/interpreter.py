"""Runs each JSON string on stdin as code in one namespace, and answers with its exit status on the first stderr."""

import ast
import json
import os
import signal
import sys
import traceback
import types


def run(code: str, namespace: dict) -> int:
    try:
        tree = ast.parse(code, "<code>")
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, "<code>", "exec"), namespace)
        if last:
            sys.displayhook(eval(compile(ast.Expression(last.value), "<code>", "eval"), namespace))
    except SystemExit as ending:
        if ending.code is None or isinstance(ending.code, int):
            return int(ending.code or 0)
        print(ending.code)
        return 1
    except BaseException as error:
        frames = None if isinstance(error, SyntaxError) else error.__traceback__.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.dup(2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(1, 2)
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    own = sys.modules["__main__"]
    main = sys.modules["__main__"] = types.ModuleType(own.__name__)
    for line in requests:
        os.write(replies, b"\nstatus %d\n" % run(json.loads(line), vars(main)))


serve()
