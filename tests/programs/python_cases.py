"""Python stacks of known shapes. Usage: python_cases.py EXTENSION SECONDS CASE..."""

import os
import sys
import time

sys.path.insert(0, os.path.dirname(sys.argv[1]))
extension = __import__("python_extension")
SECONDS = float(sys.argv[2])


def burn():
    extension.burn(SECONDS)  # burn


def callback():
    burn()  # callback


def middle():
    extension.call(callback)  # middle


def mixed():
    middle()  # mixed


def warm_up():
    """Runs long enough to be sampled, and then gives the profiler time to recognise Python."""
    while time.process_time() < 0.02:
        pass
    time.sleep(0.4)


def repeat(function):
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        for _ in range(300):
            function()


class Shape:
    def __init__(self):
        self.sides = sum(map(side, range(4)))


def side(number):
    try:
        return {}[number]
    except KeyError:
        return number


def calls():
    """Enters and leaves the evaluation loop all the time, also by its cold paths."""
    repeat(Shape)


def producer():
    yield burn()


def delegator():
    yield from producer()


def generators():
    for _ in delegator():
        pass


def catcher():
    try:
        yield
    except ValueError:
        yield burn()


def relay():
    yield from catcher()


def thrown():
    generator = relay()
    next(generator)
    generator.throw(ValueError())


async def inner_coroutine():
    burn()


async def outer_coroutine():
    await inner_coroutine()


def coroutines():
    import asyncio

    asyncio.run(outer_coroutine())


def worker():
    burn()  # worker


def threads():
    """The workers lie behind many idle threads, whichever way a list of them is walked."""
    import threading

    threading.stack_size(1 << 18)
    over = threading.Event()
    idle = [threading.Thread(target=over.wait) for _ in range(200)]
    workers = [threading.Thread(target=worker, name="threads") for _ in range(2)]
    for thread in idle[:100] + workers + idle[100:]:
        thread.start()
    for thread in workers:
        thread.join()
    over.set()


def named_thread():
    """The thread stays alive until the process exits, so that its name can be read."""
    import threading

    def run():
        burn()
        finished.release()
        threading.Event().wait()

    finished = threading.Semaphore(0)
    threading.Thread(target=run, name="größe: a name of over 15 bytes", daemon=True).start()
    finished.acquire()


GUEST = """
import time
def guest():
    end = time.thread_time() + {}
    while time.thread_time() < end:
        pass
guest()
"""


def subinterpreter():
    name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    interpreters = __import__(name)
    interpreter = interpreters.create()
    interpreters.run_string(interpreter, GUEST.format(SECONDS))
    interpreters.destroy(interpreter)


def foreign():
    burn()


def foreign_thread():
    extension.call_on_thread(foreign)


def child():
    burn()
    os._exit(0)


def forked():
    os.waitpid(os.fork() or child(), 0)


def descend(depth):
    return descend(depth - 1) if depth else burn()


def deep():
    sys.setrecursionlimit(10000)
    descend(999)


def too_deep():
    sys.setrecursionlimit(10000)
    descend(2000)


def bounce(depth):
    return extension.call(lambda: bounce(depth - 1)) if depth else burn()


def deep_through_c():
    sys.setrecursionlimit(10000)
    bounce(400)


def opaque():
    extension.call_opaquely(callback)


def define(name, body, file="<made>", **names):
    scope = {"extension": extension, "SECONDS": SECONDS, **names}
    exec(compile(f"def {name}():\n    {body}", file, "exec"), scope)
    return scope.pop(name)


def many_functions():
    """More new code objects than one sample has capacity for. They stay, to be read from memory."""
    global links
    links = burn
    for number in range(400):
        links = define(f"link_{number}", "callee()", callee=links)
    links()


def via_even(function):
    function()


def via_odd(function):
    function()


def reused():
    """Each function is freed before the next, which then gets the same addresses."""
    for number in range(100):
        kind, via = (("even", via_even), ("odd_", via_odd))[number % 2]
        via(define(f"made_{kind}", "extension.burn(SECONDS / 100)", f"<{kind}>"))


def odd_names():
    define("größe_函数_𠀀", "extension.burn(SECONDS)", "/é/\udcff.py")()


def before_exit():
    extension.burn(0.01)
    os._exit(0)


def green():
    burn()


def greenlets():
    import greenlet

    greenlet.greenlet(lambda: extension.call(green)).switch()


def say_ready():
    print("ready", flush=True)


def pause():
    time.sleep(1000)


def sleeper():
    time.sleep(SECONDS)


for case in sys.argv[3:]:
    with open("/proc/thread-self/comm", "w") as name:
        name.write(case)
    globals()[case]()  # <module>
