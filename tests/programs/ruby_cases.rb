# Usage: ruby_cases.rb EXTENSION MILLISECONDS WORKLOAD...
# Prints its pid, and runs until standard input has data. Then runs each workload for that much CPU
# time in a thread with its name, prints a line, and waits for the end of the input.
require ARGV[0]

module Shop
  module Pricing
    def compute_total(count)
      total = 0
      total += count * count while (count -= 1) > 0 # line: leaf
      total
    end
  end

  class Order
    include Pricing

    def self.process(count) = new.each_item(count)

    def each_item(count)
      [count, count].each do |item|
        Extension.call_back(item) do # line: caller
          größe(item)
        end
      end
    end

    define_method(:größe) { |count| compute_total(count) }
  end
end

class Workloads
  def mixed = Shop::Order.process(2000)

  # Samples often fall where a frame is being pushed or popped.
  def calls
    first_caller
    second_caller
  end

  def first_caller = [1, 2].each { first_leaf }
  def second_caller = [1, 2].map { second_leaf }
  def first_leaf = @value = 1
  def second_leaf = @value = 2

  def fibers
    @fiber ||= Fiber.new { loop { Fiber.yield run_in_fiber } }
    @fiber.resume
    mixed
  end

  def run_in_fiber = mixed

  def garbage
    @unlocked_thread ||= Thread.new do
      Thread.current.name = "unlocked"
      Extension.run_unlocked(20_000_000)
    end
    Thread.pass
    collect_garbage
  end

  def collect_garbage = GC.start
  def waits = sleep(0.001)
  def deep(depth = 1500) = depth.zero? ? mixed : deep(depth - 1)

  # Each generation's methods, classes and file have the same number, and are freed soon.
  def churn
    number = @generation = (@generation || 100_000) + 1
    scope = Object.const_set(:Scope, Module.new)
    scope.module_eval(<<~RUBY, "generation_#{number}.rb")
      class Class_#{number}
        def outer_#{number} = [1].each { inner_#{number} }
        def inner_#{number} = Extension.call_back(#{number % 50 == 0 ? 40_000_000 : 100_000}) {}
      end
    RUBY
    object = scope.const_get("Class_#{number}").new
    send(number % 50 == 0 ? :run_slowly : :run_quickly, object, "outer_#{number}")
    Object.send(:remove_const, :Scope)
    GC.start(immediate_sweep: false) if number % 8 == 0
  end

  def run_slowly(object, name) = object.send(name)
  def run_quickly(object, name) = object.send(name)
end

def get_cpu_milliseconds = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :millisecond)

def run_workload(name, milliseconds)
  workloads = Workloads.new
  deadline = get_cpu_milliseconds + milliseconds
  repeat_count = { "calls" => 2000, "waits" => 20, "mixed" => 10, "fibers" => 10 }.fetch(name, 1)
  Thread.current.name = name
  begin
    repeat_count.times { workloads.send(name) }
  end while name != "waits" && get_cpu_milliseconds < deadline
end

$stdout.sync = true
File.write("/proc/self/comm", "warm_up_#{Process.pid}")
puts Process.pid
Shop::Order.process(20_000) until IO.select([$stdin], nil, nil, 0.01)
$stdin.getc
ARGV[2..].each { |name| Thread.new { run_workload(name, Integer(ARGV[1])) }.join }
puts "done"
$stdin.read
