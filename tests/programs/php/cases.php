<?php
// cases.php START_FILE SECONDS CASE...
// Spins until START_FILE exists. Then runs each case for SECONDS of CPU time, under its own thread name.

namespace Shop {
    class Cart
    {
        public static function sort(array $items): void
        {
            usort($items, function (int $left, int $right): int {
                hash_text();
                return $left <=> $right;
            });
        }
    }
}

namespace {
    function hash_text(): string
    {
        static $text;
        return md5($text ??= str_repeat('x', 20000)); // line of md5
    }

    function add_numbers(int $count): int
    {
        for ($sum = $index = 0; $index < $count; $index++) { $sum ^= $index * 7; } // line of loop
        return $sum;
    }

    function mixed() { Shop\Cart::sort([3, 1, 2]); }

    function loop() { return add_numbers(20000); }

    function produce() { for ($index = 0; $index < 3; $index++) { yield hash_text(); } }
    function relay() { yield from produce(); }
    function delegate() { yield from relay(); }
    function generators() { foreach (delegate() as $value); }

    // One generator, resumed from callers at different depths.
    function count_up() { for ($index = 0;; $index++) { yield $index; } }
    function resume_near(Generator $counter) { $counter->next(); }
    function resume_inner(Generator $counter) { $counter->next(); }
    function resume_far(Generator $counter) { resume_inner($counter); }
    function resumptions()
    {
        for ($counter = count_up(), $index = 0; $index < 1000; $index++) {
            resume_near($counter);
            resume_far($counter);
        }
    }

    function work_in_fiber() { hash_text(); hash_text(); }
    function fibers() { (new Fiber('work_in_fiber'))->start(); }

    function left_leaf(int $value) { return $value * 3; }
    function right_leaf(int $value) { return $value * 5; }
    function call_left(int $value) { return left_leaf($value) + 1; }
    function call_right(int $value) { return right_leaf($value) + 1; }
    function calls()
    {
        for ($index = 0; $index < 1000; $index++) {
            call_left(call_right($index));
            array_map('call_left', [1, 2]);
        }
    }

    class Guard { public function __destruct() { hash_text(); } }
    function hold_guard() { $guard = new Guard(); }
    function destructors() { array_map('hold_guard', [1]); }

    function fail() { hash_text(); throw new RuntimeException(); }
    function exceptions() { try { array_map('fail', [1]); } catch (RuntimeException) {} }

    function anonymous() { (new class { public function run() { hash_text(); } })->run(); }

    function evaluated() { eval('hash_text();'); }

    function descend(int $depth) { return $depth ? descend($depth - 1) . '' : hash_text(); }
    function deep() { descend(499); }
    function too_deep() { descend(3000); }

    function matching() { preg_match('/(a|b)*c\d/', str_repeat('ab', 200) . 'c'); }

    function sleeping() { usleep(200000); add_numbers(2000000); }

    function get_cpu_seconds(): float
    {
        $usage = getrusage();
        return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']
            + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
    }

    function warm_up(string $start_file) { while (!file_exists($start_file)) { loop(); } }

    warm_up($argv[1]);
    foreach (array_slice($argv, 3) as $case) {
        $end = get_cpu_seconds() + (float) $argv[2];
        file_put_contents('/proc/self/comm', $case);
        do {
            $case();
        } while (get_cpu_seconds() < $end);
        file_put_contents('/proc/self/comm', 'php');
    }
}
