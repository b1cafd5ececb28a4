"""A loop for the JIT, called through C. It prints a line when the loop has run, and never ends."""


def convert(number):
    return str(number)


def hot_loop(item):
    total = 0
    for number in range(50_000):
        total += number * 3 % 7
        convert(number)
    return item


def sort_forever():
    hot_loop(0)
    print("ready", flush=True)
    while True:
        sorted([1, 2], key=hot_loop)


sort_forever()
